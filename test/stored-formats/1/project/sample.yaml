tasks:
  a:
    src: [in]
    generates: [out]
    cmds:
      - mkdir -p out/empty; cp in out/file; chmod +x out/file; ln -s file out/link; echo made
