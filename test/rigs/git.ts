import { execFileSync } from 'node:child_process';
import { type Files, tempFolder, writeFiles } from './files';

const SETTINGS = [
  'user.name=Test',
  'user.email=test@example.com',
  'protocol.file.allow=always',
  'commit.gpgSign=false',
];

/** A repository on the branch `main`. */
export function repository(dir = tempFolder()) {
  const git = (...args: string[]) =>
    execFileSync('git', [...SETTINGS.flatMap((setting) => ['-c', setting]), ...args], {
      cwd: dir,
      encoding: 'utf8',
      stdio: 'pipe',
    }).trim();
  git('init', '--initial-branch=main');
  function commit(files: Files = {}): string {
    writeFiles(dir, files);
    git('add', '--all');
    git('commit', '--message=Change');
    return git('rev-parse', 'HEAD');
  }
  return { dir, git, commit };
}
