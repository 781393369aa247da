import type { CacheFields } from '../../../schema/build-file';
import { parseRepository } from '../keys/repository';
import { error, type Problem, warning } from '../problem';
import type { Located } from '../text/located';

export function* cacheProblems({ backend, retention }: Located<CacheFields>): Generator<Problem> {
  const { type, bucket, repository } = backend ?? {};
  if (type?.value === 'registry') {
    if (!repository) yield error('missing-key', type.at, 'a "registry" cache needs "repository"');
    else if (!repository.value.includes('$')) {
      const parsed = parseRepository(repository.value);
      if (typeof parsed === 'string') yield error('invalid-value', repository.at, parsed);
    }
  }
  if (type?.value === 's3' && !bucket) yield error('missing-key', type.at, 'an "s3" cache needs "bucket"');
  if (type?.value === 's3' && retention) {
    yield warning(
      'not-supported',
      retention.at,
      '"retention" applies to the local copies only; give the bucket a lifecycle rule',
    );
  }
}
