import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { CLI, project, tempFolder } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const MANUAL = fs.readFileSync(path.join(import.meta.dirname, '../../docs/editor.md'), 'utf8');

// What a user does, through Neovim's own commands. Its waits end with an event.
const SESSION = `
local function await(what, condition) assert(vim.wait(100000, condition, 20), 'no ' .. what) end
local function errors() return vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR }) end
local function line(number) return vim.fn.getline(number) end
local seen = {}

vim.cmd.edit('swage.yaml')
await('diagnostic', function() return #errors() > 0 end)
local problem = errors()[1]
seen.problem = { problem.message, line(problem.lnum + 1):sub(problem.col + 1, problem.end_col) }

vim.api.nvim_win_set_cursor(0, { problem.lnum + 1, problem.col })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.title:find('build') end })
await('fix', function() return #errors() == 0 end)
seen.fixed = line(5)

local position = vim.lsp.util.make_position_params(0, vim.lsp.get_clients()[1].offset_encoding)
local answer = vim.lsp.buf_request_sync(0, 'textDocument/completion', position, 100000)[1].result
seen.completions = vim.tbl_map(function(item) return item.label end, answer.items or answer)

vim.lsp.buf.definition()
await('jump', function() return vim.fn.line('.') ~= 5 end)
seen.definition = vim.fn.line('.')

vim.lsp.buf.rename('compile')
await('rename', function() return line(2):find('compile') ~= nil end)
vim.cmd('silent write')
io.stdout:write(vim.json.encode(seen))
`;

describeWith('neovim', 'swage lsp in Neovim', () => {
  it("shows a problem, fixes it, completes, jumps and renames, with the manual's set-up", async () => {
    const buildFile = (task: string, dep: string) =>
      `tasks:\n  ${task}:\n    cmds: [make]\n  test:\n    { description: "é 🔨", deps: [${dep}], cmds: [make test] }\n`;
    const [p, home] = [project({ 'swage.yaml': buildFile('build', 'biuld') }), tempFolder()];
    fs.symlinkSync(CLI, path.join(home, 'swage'));
    p.write(`${home}/init.lua`, /```lua\n(.*?)```/s.exec(MANUAL)[1]);
    p.write(`${home}/session.lua`, SESSION);
    const { stdout } = await promisify(execFile)(
      'nvim',
      ['--headless', '-i', 'NONE', '-n', '-u', `${home}/init.lua`, '-l', `${home}/session.lua`],
      { cwd: p.dir, env: { ...p.env, HOME: home, PATH: `${home}:${p.env.PATH}` } },
    );
    expect(JSON.parse(stdout)).toEqual({
      problem: [expect.stringContaining('Did you mean "build"?'), 'biuld'],
      fixed: expect.stringContaining('deps: [build]'),
      completions: expect.arrayContaining(['build']),
      definition: 2,
    });
    expect(p.read('swage.yaml')).toBe(buildFile('compile', 'compile'));
  });
});
