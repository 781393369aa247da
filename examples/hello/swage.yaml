# Host tasks: they need nothing but Node.
tasks:
  build:
    description: Write the greeting
    src: [src]
    generates: [out]
    cmds:
      - node src/build.mjs

  test:
    description: Check the greeting
    deps: [build]
    src: [check.mjs]
    cmds:
      - node check.mjs
