import type { remoteMethods } from '../../schema/remote';
import type { Handlers } from './context';

export const remoteHandlers: Handlers<keyof typeof remoteMethods> = {};
