import fs from 'node:fs';
import path from 'node:path';
import vm from 'node:vm';
import { tryOrUndefined } from './async';
import { writeAtomically } from './files';
import { securePrivateFolder } from './runtime-folder';

/**
 * Like `require` for one of our bundles, but with V8's compiled code kept between processes, which halves the
 * time to start. From Node 22 on, `module.enableCompileCache` does this. Each `use` has its own code.
 */
export function loadBundle<Exports>(name: string, runtimeFolder: string, use = ''): Exports {
  const file = path.join(__dirname, `${name}.js`);
  const { mtimeMs, ino } = fs.statSync(file);
  const stamp = Buffer.from(`${ino} ${mtimeMs}\n`);
  // V8 refuses code that was compiled under other flags, and the daemon has more than the CLI.
  const cacheFile = path.join(runtimeFolder, `${name}${use}-${process.versions.v8}-${process.execArgv.length}.code`);
  let cachedData: Buffer | undefined;
  try {
    securePrivateFolder(runtimeFolder);
    const stored = fs.readFileSync(cacheFile);
    if (stamp.equals(stored.subarray(0, stamp.length))) cachedData = stored.subarray(stamp.length);
  } catch {
    // Then it is compiled from its source.
  }

  const script = new vm.Script(`(function(module, require, __dirname) {${fs.readFileSync(file, 'utf8')}\n})`, {
    filename: file,
    cachedData,
  });
  const module = { exports: {} as Exports & { isWarm?(): boolean } };
  if (!cachedData || script.cachedDataRejected) {
    // V8 compiles each function when it is first called, so this waits for the end of a process that has run a task.
    process.once('exit', () => {
      if (!(module.exports.isWarm?.() ?? true)) return;
      tryOrUndefined(() => {
        securePrivateFolder(runtimeFolder);
        writeAtomically(cacheFile, Buffer.concat([stamp, script.createCachedData()]));
      });
    });
  }
  script.runInThisContext()(module, require, __dirname);
  return module.exports;
}
