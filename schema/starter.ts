import { PACKAGE_MANIFEST } from './discovery';

/** What `swage init` and the editor write, for a folder with these files to import. */
export function starterFile(imports: string[]): string {
  if (!imports.length) return WITHOUT_IMPORTS;
  return [
    '# What these files declare can be run by name. List it with "swage ls".',
    `imports: [${imports.join(', ')}]`,
    '',
    '# tasks:',
    ...(imports.includes(PACKAGE_MANIFEST) ? SCRIPT_EXAMPLES : []),
    '#   hello: # a task of your own',
    ...(imports.some((name) => name !== PACKAGE_MANIFEST) ? ['#     needs: [] # services to start first'] : []),
    '#     cmds: [echo Hello from Swage]',
    '',
  ].join('\n');
}

const SCRIPT_EXAMPLES = [
  '#   "*": { image: node:20 } # run every script in a container',
  '#   "*:build": { generates: [dist] } # cache what these scripts write',
];

const WITHOUT_IMPORTS = `# Run a task with "swage <name>"; list them with "swage ls".
tasks:
  example:
    description: Say hello
    # image: node:20    # run in a container in place of the host
    # src: [src]        # skip the task while these are unchanged
    # generates: [dist] # cache and restore these
    cmds:
      - echo Hello from Swage
`;
