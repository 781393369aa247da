import * as z from 'zod';
import { containerOptions } from './container';
import { environment } from './environment';
import { placement } from './placement';
import { duration, hidden, labels, name, nameOf, size, text, variableName, variables } from './values';

const RESETTABLE_KEYS = [
  'deps',
  'needs',
  'src',
  'generates',
  'reports',
  'cmds',
  'mounts',
  'envs',
  'passEnv',
  'inputEnv',
  'bin',
  'labels',
] as const;

const cacheMethod = z.enum(['checksum', 'modify-date', 'none']);

const command = z.union([
  text(),
  z.strictObject({
    cmd: text().describe('The command.'),
    path: nameOf('path').optional().describe('The folder to run it in, relative to the task directory.'),
  }),
]);

const need = z.union([
  nameOf('service'),
  z.strictObject({
    service: nameOf('service').describe('The service.'),
    name: name().describe('The host name to reach it by.'),
  }),
]);

const output = z.union([
  nameOf('path'),
  z.strictObject({
    path: nameOf('path').describe('A file, a folder or a glob.'),
    optional: z
      .boolean()
      .optional()
      .describe('The task may leave it out. Otherwise a result without it is not cached.'),
    relocatable: z.boolean().optional().describe("It works in another checkout, even if it holds this one's path."),
    lazy: z
      .boolean()
      .optional()
      .describe(
        'Look at it, restore it or download it only when a task that runs needs it, or its own task is asked for.',
      ),
    resetOnChange: z.boolean().optional().describe('Empty it before each run. Default false.'),
    export: z
      .union([z.boolean(), z.enum(['always'])])
      .optional()
      .describe('`false` keeps the folder on the engine; `always` brings it back after a failure too.'),
    name: hidden(name().optional().describe('Accepted and unused.')),
    readOnly: hidden(z.boolean().optional().describe('Accepted and unused.')),
  }),
]);

const secret = z.strictObject({
  from: name()
    .regex(/^[^:]+:.+$/, 'must look like env:NAME, file:path or provider:reference')
    .describe('`env:NAME`, `file:path` or `provider:reference`.'),
  env: variableName.optional().describe('Give it as this variable.'),
  path: name().optional().describe('Give it as this read-only file.'),
  cache: z.boolean().optional().describe('Run again when the value changes.'),
  account: name().optional().describe('The entry of `secretAccounts` to fetch it with.'),
});

const network = z.union([
  z.enum(['open', 'none']),
  z.strictObject({
    allow: z
      .array(name().regex(/^(\*\.)?[\w.-]+(:\d+)?$/, 'must look like host, *.domain or host:port'))
      .describe('Hosts that may be reached: `host`, `*.domain` or `host:port`.'),
  }),
]);

const debug = z
  .strictObject({
    cmd: text().describe("Runs in place of a task's last command, or of a service's `cmd`."),
    port: z.int().min(1).max(65535).describe('The port of the debug server. Without one, Node is debugged.'),
    launch: z
      .record(z.string(), z.unknown())
      .describe("VS Code's launch configuration. It may use `${port}`, `${localRoot}` and `${remoteRoot}`."),
    root: name().describe('Where the image has the files of the task directory, if they are built into it.'),
  })
  .partial();

/** Keys that tasks and services share. */
const work = {
  description: text().describe('Shown by `swage ls` and in the editor.'),
  deps: z
    .array(nameOf('task'))
    .describe("Tasks that must succeed first. In a name, `*` stands for any text: `'*:build'`."),
  needs: z.array(need).describe('Services that must be ready first.'),
  src: z.array(nameOf('path')).describe("Input files, folders and globs. `'!pattern'` excludes."),
  envs: variables().describe('Variables. `$NAME` as a whole value, or `${NAME}` in one, takes it from outside.'),
  passEnv: z
    .array(name().regex(/^[\w.*()-]+$/, 'must be a name such as TOKEN, or a pattern such as AWS_*'))
    .describe("Variables of the caller to pass on, outside the cache key: `NAME` or `'AWS_*'`."),
  inputEnv: z
    .array(name().regex(/^!?[\w.*()-]+$/, 'must be a name such as MODE, or a pattern such as VITE_*'))
    .describe(
      "Variables of the caller to pass on if they are set, inside the cache key: `NAME`, `'VITE_*'` or `'!NAME'`.",
    ),
  bin: z.array(nameOf('path')).describe('Folders of programs, such as `node_modules/.bin`, to put before `PATH`.'),
  gitignore: z
    .boolean()
    .describe("`src` leaves out what git ignores, unless an entry names it. Default: the file's `gitignore`."),
  labels: labels().describe('Labels to select by, with `--filter` and `--exclude`.'),
  mounts: z.array(nameOf('path')).describe('Host paths to mount: `path` or `host:container`, with optional `:ro`.'),
  ports: z
    .array(name())
    .describe('`5432`, `8080:80` (host:container), `any:80` or `:5432` (not published). Ranges and `/udp` work too.'),
  continuous: z.boolean().describe('It watches its own files, so watch mode leaves it running.'),
  debug: debug.describe('How to debug it. Node needs none of this.'),
  secrets: z.array(secret).describe('Values that are fetched when it runs and kept out of logs.'),
  account: name().describe('The entry of `secretAccounts` that its secrets are fetched with.'),
  network: network.describe('What the container may reach besides its needs. Default `open`.'),
  capAdd: z.array(name()).describe("Linux capabilities for the container, if the user's settings allow them."),
  privileged: z.boolean().describe("Run the container privileged, if the user's settings allow it."),
  args: z.boolean().describe('`false` refuses arguments after `--`.'),
  publish: hidden(z.boolean().describe("For hammerkit's remote server; not supported.")),
  ...placement.shape,
};

const oneOrMore = (item: z.ZodString) => z.union([item, z.array(item)]);

const registryLogin = z.strictObject({
  registry: name().describe('Its host, with the port if it has one.'),
  user: name().describe('The user name.'),
  password: secret.pick({ from: true, account: true }).describe('A secret that holds the password.'),
});

const imageBuild = z
  .strictObject({
    context: nameOf('path').describe('The folder to build. Default: the task directory.'),
    dockerfile: nameOf('path').describe('Default: `Dockerfile` in the context.'),
    target: name().describe('The stage to build. Default: the last.'),
    tags: oneOrMore(nameOf('image')).describe('Names for the image. What depends on the task names it by one of them.'),
    push: z.boolean().describe('Push every tag.'),
    digest: nameOf('path').describe('Write `<image>@<digest>` to this file.'),
    platforms: oneOrMore(name()).describe('The platforms to build for, such as `linux/amd64`. Several need buildx.'),
    login: z.array(registryLogin).describe('Credentials for the push. Default: those of `docker login`.'),
    cache: hidden(name().describe("Not supported; the engine's own layer cache is used.")),
    insecure: hidden(z.boolean().describe("Not supported; set it in the engine's own settings.")),
  })
  .partial();

export const task = z
  .strictObject({
    cmds: z.array(command).describe('Commands, run in order, each in a new shell.'),
    image: nameOf('image').describe('Run in a container of this image. Without one, the task runs on the host.'),
    generates: z.array(output).describe("Files, folders and globs that the task writes. `'!pattern'` excludes."),
    reports: z
      .array(nameOf('path'))
      .describe("JUnit XML that the task writes: files, folders and globs. The editor's Testing view shows its tests."),
    interactive: z.boolean().describe('It gets the keyboard, or what is piped to Swage, and is never cached.'),
    pure: z
      .boolean()
      .describe('It has no effect but its outputs, like a test or a linter, so any earlier result will do.'),
    extend: nameOf('task').describe('A task to copy from. Lists are joined, base first.'),
    template: z.boolean().describe('It is only there to be extended: it is not listed, and never runs.'),
    matrix: z
      .record(variableName, z.array(text()))
      .describe('Variables, each with its values. It makes a task for each combination, and a group over them.'),
    retries: z.int().min(0).max(10).describe('Run it again this often after a failure. A pass then counts as flaky.'),
    reset: z.array(z.enum(RESETTABLE_KEYS)).describe('Keys not to inherit through `extend`.'),
    cache: z
      .union([
        cacheMethod,
        z.strictObject({
          name: nameOf('cache').optional().describe('An entry of `caches`.'),
          method: cacheMethod.optional().describe('`none` always runs.'),
        }),
      ])
      .describe('`none` always runs. `modify-date` is read as `checksum`.'),
    shell: name().describe('The shell for `cmds`. Default `/bin/sh`; PowerShell on a Windows host.'),
    timeout: duration().describe('Stop the task after this long, such as `10m`.'),
    platform: z
      .strictObject({
        os: z.enum(['win', 'macos', 'linux']).optional().describe('The operating system.'),
        arch: z.enum(['arm64', 'arm', 'x64']).optional().describe('The processor.'),
      })
      .describe('The only kind of host that the task may run on.'),
    build: imageBuild.describe('Build an image, in place of `image` and `cmds`.'),
    runner: nameOf('cluster').describe('Run it remotely, in this Kubernetes environment.'),
    ...work,
  })
  .partial();

const inlineInit = task.pick({
  cmds: true,
  image: true,
  shell: true,
  envs: true,
  passEnv: true,
  mounts: true,
  timeout: true,
});

const helm = z.strictObject({
  chart: nameOf('path').describe('A folder or archive, `repository/name`, or an `oci://` address.'),
  version: name().optional().describe("The chart's version."),
  repo: name().optional().describe('The URL of the repository that has the chart.'),
  values: z
    .union([nameOf('path'), z.array(nameOf('path')), z.record(z.string(), z.unknown())])
    .optional()
    .describe('The values themselves, or files that hold them.'),
});

const syncRule = z.strictObject({
  path: nameOf('path').describe('A folder or a file, relative to the task directory.'),
  to: name().describe('Its absolute path in the container.'),
  container: name().describe("The container's name, in whichever of the release's pods have one."),
  workload: name().optional().describe('Only in the pods of the Deployment, or other workload, of this name.'),
  exclude: z.array(name()).optional().describe('Files, folders and globs to leave out, relative to `path`.'),
});

export const service = z
  .strictObject({
    image: nameOf('image').describe('The image to run. Without one, `cmd` runs on the host.'),
    cmd: oneOrMore(text()).describe(
      "On the host, a command for the shell. With `image`, it replaces the image's: a list, or split at spaces outside quotes.",
    ),
    entrypoint: z.array(text()).describe("Replaces the image's entrypoint, and with it the image's command."),
    profiles: z.array(name()).describe('`swage up` starts it only if it is named, needed, or chosen with `--profile`.'),
    healthcheck: z
      .strictObject({
        cmd: z
          .union([name(), z.array(text())])
          .describe('Run where the service runs, until it exits with 0. With a shell operator, it runs in `/bin/sh`.'),
        http: name().describe(
          'Ask until the status is 2xx or 3xx: `/path` on the first of `ports`, or `http://localhost:3000/path`.',
        ),
        port: name().describe('Connect to this port of the service until it accepts.'),
        log: name().describe('Wait until the service has printed this text.'),
        image: z.boolean().describe("Docker: use the image's own `HEALTHCHECK`. `false` turns that off."),
        timeout: duration().describe('How long the service may take to get healthy. Default `20s`.'),
        attemptTimeout: duration().describe('How long one check may take. Default `2s`.'),
        interval: duration().describe('Docker: the pause between checks once it is ready. Default `3s`.'),
        retries: z.int().min(1).describe('Failed checks in a row that make a ready service unhealthy.'),
      })
      .partial()
      .describe(
        'How to tell that the service is ready. Without one, started means ready; on the host, its first port must be open.',
      ),
    volumes: z
      .array(name())
      .describe(
        '`name:containerPath`, with optional `:ro`, and `:keep` to never delete it. A path alone ends with the container.',
      ),
    workdir: name().describe('The working directory. On the host, relative to the task directory.'),
    shell: name().describe('Run `cmd` and the healthcheck through this shell.'),
    init: z.union([nameOf('task'), inlineInit]).describe('A task that runs at each start, after the healthcheck.'),
    restarts: z.int().min(0).max(10).describe('Kubernetes: crashes to tolerate while starting. Default 2.'),
    replicas: z.int().min(1).describe('Kubernetes: the number of pods. Default 1.'),
    spread: z.boolean().describe('Kubernetes: prefer a different node for each replica.'),
    selector: z
      .strictObject({
        type: z.enum(['deployment', 'service', 'pod']).describe('The kind of object.'),
        name: name().describe('Its name.'),
      })
      .describe('Forward `ports` to something that already runs in a cluster.'),
    manifests: z.array(nameOf('path')).describe('Deploy these Kubernetes manifests: files, and folders of them.'),
    helm: helm.describe('Deploy this chart, rendered by your `helm`.'),
    release: name().describe(
      "With `manifests` or `helm`: a name that others can manage it by. Default: this checkout's own.",
    ),
    sync: z
      .array(syncRule)
      .describe('With `manifests` or `helm`: folders that watch mode keeps current in its running containers.'),
    timeout: duration().describe('With `manifests` or `helm`: how long it may take to get ready. Default `5m`.'),
    context: nameOf('context').describe(
      "Without `image` or `cmd`: the kubeconfig context. Default: the environment's.",
    ),
    kubeconfig: nameOf('path').describe('Without `image` or `cmd`: the kubeconfig file.'),
    namespace: name().describe("Without `image` or `cmd`: the namespace. Default: the environment's."),
    ...containerOptions.shape,
    ...work,
  })
  .partial();

const gitArgument = () => name().regex(/^[^-]/, 'must not start with "-"');

const link = z.union([
  nameOf('build-file'),
  z
    .strictObject({
      path: nameOf('build-file').describe('A build file, or a folder that has one.'),
      with: variables().describe('Values for root `envs` that the other file declares.'),
      git: gitArgument().describe('The URL or path of a git repository to take the file from.'),
      ref: gitArgument().describe('With `git`: a commit, tag or branch. Default `HEAD`.'),
      publish: hidden(z.boolean().describe("For hammerkit's remote server; not supported.")),
    })
    .partial(),
]);

const imported = z.union([
  nameOf('path'),
  z.strictObject({
    path: nameOf('path').describe('A `package.json` or a Compose file.'),
    merge: z
      .array(nameOf('path'))
      .optional()
      .describe('Compose files to lay over it, in place of `compose.override.yaml`.'),
    prefix: name().optional().describe('Put before the names of its tasks and services, with a colon.'),
  }),
]);

const cacheBackend = z.strictObject({
  type: z.enum(['local', 's3', 'registry']).describe('A folder, an S3 bucket, or a repository of an image registry.'),
  path: nameOf('path').optional().describe('`local`: the folder.'),
  bucket: name().optional().describe('`s3`: the bucket.'),
  region: name().optional().describe('`s3`: the region.'),
  endpoint: name().optional().describe("`s3`: the URL of a server other than Amazon's."),
  prefix: text().optional().describe('`s3`: put before every key.'),
  forcePathStyle: z.boolean().optional().describe('`s3`: put the bucket in the path, not in the host name.'),
  repository: name().optional().describe('`registry`: the repository, without a tag, such as `ghcr.io/team/cache`.'),
  insecure: z
    .boolean()
    .optional()
    .describe('`registry`: use plain HTTP. Default: only for a registry on this machine.'),
});

const cache = z
  .strictObject({
    method: cacheMethod.describe('`none` always runs.'),
    backend: cacheBackend.describe('Where results are shared.'),
    retention: z
      .strictObject({
        maxAge: duration().describe('Remove results unused for this long.'),
        maxSize: size().describe('Remove the least recently used results past this size.'),
        keepPerTask: z.int().min(1).describe('Keep this many results of each task.'),
      })
      .partial()
      .describe('What `swage cache prune` keeps.'),
  })
  .partial();

const secretProvider = z.strictObject({
  command: z
    .array(text())
    .describe(
      'A program and its arguments, run without a shell. `{{ref}}` is replaced. `[swage, github-app-token, "{{ref}}"]` is built in, and gives tokens of a GitHub App.',
    ),
  env: variables().optional().describe('Variables for the program.'),
  timeout: duration().optional().describe('Default `30s`.'),
});

const secretAccount = z.strictObject({
  default: z.boolean().optional().describe('Use this account where none is named.'),
  providers: z
    .record(z.string(), z.strictObject({ env: variables().optional().describe('Variables for the provider.') }))
    .optional()
    .describe('Settings by provider.'),
});

export const buildFile = z
  .strictObject({
    imports: z
      .array(imported)
      .describe("`package.json` and Compose files, whose scripts and services become this file's."),
    tasks: z
      .record(z.string(), task)
      .describe('Things to run, by name. The name of an imported one, or a pattern with `*`, overrides it.'),
    services: z.record(z.string(), service).describe('Things that keep running while tasks need them, by name.'),
    envs: variables().describe('Variables for every task and service of this file.'),
    labels: labels().describe('Labels for every task and service of this file.'),
    gitignore: z.boolean().describe('Every `src` of this file leaves out what git ignores.'),
    references: z
      .record(z.string(), link)
      .describe('Other build files, by prefix. Their tasks run in their own folder. A glob names many folders.'),
    includes: z
      .record(z.string(), link)
      .describe("Other build files, by prefix. Their tasks run in this file's folder."),
    environments: z
      .record(z.string(), environment)
      .describe('Where containers run, chosen with `--env`. The one named `default` applies otherwise.'),
    caches: z.record(z.string(), cache).describe('Shared caches. The one named `default` applies to all tasks.'),
    secretProviders: z.record(z.string(), secretProvider).describe('Programs that print a secret.'),
    secretAccounts: z.record(z.string(), secretAccount).describe('Sets of variables to run providers with.'),
    runner: nameOf('cluster').describe("The `runner` of this file's tasks."),
  })
  .partial();

export type BuildFile = z.infer<typeof buildFile>;
export type TaskFields = z.infer<typeof task>;
export type ServiceFields = z.infer<typeof service>;
export type CacheFields = z.infer<typeof cache>;
