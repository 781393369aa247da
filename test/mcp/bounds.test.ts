import { expect, it } from 'vitest';
import { pageOf, startOf } from '../../daemon/mcp/bounds';

it('pages a text by whole lines', () => {
  expect(pageOf('a\r\n\nb', 1, 4)).toEqual({ text: 'a\r\n\n', lines: 3, truncated: true, nextLine: 3 });
  expect(pageOf('a\r\n\nb', 3, 4)).toEqual({ text: 'b', lines: 3, truncated: false });
  expect(pageOf('', 1, 4)).toEqual({ text: '', lines: 0, truncated: false });
  expect(() => pageOf('a\n', 2, 4)).toThrow('the last is 1');
});

it('cuts a line that is too long between characters, says so, and goes on after it', () => {
  expect(pageOf('ééé\nb\n', 1, 5)).toEqual({ text: 'éé', lines: 2, truncated: true, nextLine: 2, cutLine: 1 });
});

it('says when a list is not whole', () => {
  expect(startOf(['a'])).toEqual({ items: ['a'], truncated: false });
  expect(startOf(['a'], false).truncated).toBe(true);
  expect(startOf(['a', 'x'.repeat(30_000), 'b'])).toEqual({ items: ['a'], truncated: true });
});
