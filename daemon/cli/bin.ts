// The `swage` program.
import { loadBundle } from '../system/load-bundle';

loadBundle('cli', process.env);
