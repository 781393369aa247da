import type { sandboxMethods } from '../../schema/sandboxes';
import type { Handlers } from './context';

export const sandboxHandlers: Handlers<keyof typeof sandboxMethods> = {};
