// npm's `prepare` script. It builds, and first makes up for what `npm install --global <git URL>` gets wrong: the install
// that npm runs in its temporary clone inherits `--global`, so it links the clone instead of fetching the build tools.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

const { npm_config_global: isGlobal, npm_config_global_prefix: prefix, npm_execpath: npm } = process.env;
const isTemporaryClone = path.basename(process.cwd()).startsWith('git-clone');

if (isGlobal && isTemporaryClone) {
  // npm calls this script from that inner install, and again before it packs the clone.
  if (process.env._PACOTE_NO_PREPARE_) process.exit();
  unlinkClone(path.join(prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules/swage'));
  if (!fs.existsSync('node_modules/esbuild')) {
    const flags = ['--global=false', '--location=project', '--prefix=.', '--include=dev', '--ignore-scripts'];
    execFileSync(process.execPath, [npm, 'ci', '--no-audit', ...flags], { stdio: 'inherit' });
  }
}
await import('../esbuild.mjs');

/** Otherwise npm unpacks the package through the link, and then deletes it with the clone. */
function unlinkClone(installed) {
  if (!fs.existsSync(installed) || fs.realpathSync(installed) !== fs.realpathSync('.')) return;
  fs.unlinkSync(installed);
  fs.mkdirSync(installed);
}
