// The daemon program. A client starts it, with the address to serve as its argument.

import { loadBundle } from '../system/load-bundle';
import { runtimeFolderFor } from '../system/runtime-folder';

loadBundle<typeof import('./main')>('engine', runtimeFolderFor(process.env))
  .runDaemon(JSON.parse(process.argv[2] ?? ''))
  .catch((error) => {
    // To the client that waits for it, since the log may be on a full disk.
    process.stdout.write(error.message, () => process.exit(1));
  });
