// The `swage` program.

import { loadBundle } from '../system/load-bundle';
import { runtimeFolderFor } from '../system/runtime-folder';

loadBundle('cli', runtimeFolderFor(process.env));
