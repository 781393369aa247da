import * as z from 'zod';
import { buildFile } from './build-file';

/** For editors that have no Swage language server. The build writes it to `build-file.schema.json`. */
export function jsonSchema(): object {
  const schema = z.toJSONSchema(buildFile, {
    target: 'draft-7',
    override({ jsonSchema: node }) {
      // An empty file, or a key with nothing after it, counts as absent.
      if (node.type === 'object' || node.type === 'array') Object.assign(node, { type: [node.type, 'null'] });
      if (node.additionalProperties === false) node.patternProperties = { '^x-': {} };
    },
  });
  return { ...schema, title: 'Swage build file' };
}
