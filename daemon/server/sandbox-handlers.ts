import { UserError } from '../../schema/errors';
import type { sandboxMethods } from '../../schema/sandboxes';
import type { Handlers } from './context';

function unavailable(): never {
  throw new UserError('this build has no lasting sandboxes. Use "swage shell --sandbox"');
}

export const sandboxHandlers: Handlers<keyof typeof sandboxMethods> = {
  'sandbox.create': unavailable,
  'sandbox.list': unavailable,
  'sandbox.watch': unavailable,
  'sandbox.remove': unavailable,
  'sandbox.shell': unavailable,
  'sandbox.run': unavailable,
  'sandbox.runTask': unavailable,
  'sandbox.read': unavailable,
  'sandbox.write': unavailable,
  'sandbox.files': unavailable,
  'sandbox.search': unavailable,
  'sandbox.patch': unavailable,
  'sandbox.changes': unavailable,
  'sandbox.diff': unavailable,
  'sandbox.sides': unavailable,
  'sandbox.apply': unavailable,
};
