// How each kind of shell takes a script on Windows.
import fs from 'node:fs';
import path from 'node:path';
import { spellingIn } from '../../../schema/variable-names';
import { dialectOf } from '../../system/quote';
import type { ShellRequest } from './messages';

/** By itself, PowerShell exits with 1 whatever the code of the program that failed. */
const PASS_EXIT_CODE = 'if (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 } }';

export function windowsCommandLine({ shell, script, env, input }: ShellRequest) {
  const dialect = dialectOf(shell);
  const common = { env: /pwsh[^\\/]*$/i.test(shell) ? env : withoutPowerShell7(env), windowsVerbatimArguments: false };
  if (dialect === 'posix') return { ...common, args: ['-c', script] };
  if (dialect === 'powershell') {
    const asksNothing = input === 'keyboard' ? [] : ['-NonInteractive'];
    // A stock machine runs no script file, and `npm` is one: `npm.ps1`.
    const options = ['-NoProfile', ...asksNothing, '-ExecutionPolicy', 'Bypass'];
    return { ...common, args: [...options, '-Command', `${script}\n${PASS_EXIT_CODE}`] };
  }
  if (script.trim().includes('\n'))
    throw new Error('it would run only the first line of this command. Make each line a command of its own');
  // cmd does not understand the backslashes that Node would put before the script's quotes.
  return { ...common, args: ['/d', '/s', '/c', `"${script.trim()}"`], windowsVerbatimArguments: true };
}

/**
 * PowerShell 7 puts its user's, its shared and its own modules first in the search path. Windows PowerShell would find
 * those in place of its own cmdlets, and cannot load them.
 */
function withoutPowerShell7(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const name = spellingIn(env, 'PSModulePath');
  const folders = (name && env[name]?.split(';')) || [];
  const isItsOwn = (folder: string) => path.isAbsolute(folder) && fs.existsSync(path.join(folder, '../pwsh.exe'));
  const last = folders.findLastIndex(isItsOwn);
  if (!name || last < 0) return env;
  const isAdded = (folder: string) => isItsOwn(folder) || /[\\/]PowerShell[\\/]Modules[\\/]?$/i.test(folder);
  return { ...env, [name]: folders.filter((folder, index) => index > last || !isAdded(folder)).join(';') };
}
