// The `swage` program.

import { loadBundle } from '../system/load-bundle';
import { runtimeFolderFor } from '../system/runtime-folder';

// `sandbox exec` must start as fast as `run`, and calls other functions.
loadBundle('cli', runtimeFolderFor(process.env), process.argv[2] === 'sandbox' ? '-sandbox' : '');
