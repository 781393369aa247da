/** What `swage init` and the editor's welcome view write. */
export const STARTER_FILE = `# Run a task with "swage <name>"; list them with "swage ls".
tasks:
  example:
    description: Say hello
    # image: node:20    # run in a container in place of the host
    # src: [src]        # skip the task while these are unchanged
    # generates: [dist] # cache and restore these
    cmds:
      - echo Hello from Swage
`;
