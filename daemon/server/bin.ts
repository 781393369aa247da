// The daemon program. A client starts it, with the address to serve as its argument.
import { loadBundle } from '../system/load-bundle';

loadBundle<typeof import('./main')>('engine', process.env)
  .runDaemon(JSON.parse(process.argv[2] ?? ''))
  .catch((error) => {
    console.error(error.message);
    process.exit(1);
  });
