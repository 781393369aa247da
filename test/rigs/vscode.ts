// Drives a real VS Code (code-server) in headless Chromium, offline. Needs playwright-core; POSIX only.
//
//   const vs = await startVSCode({ vsix: 'my.vsix', folder: 'test/fixture' });
//   try { await vs.openFile('a.txt'); await vs.runCommand('My: Command'); } finally { await vs.stop(); }
//
// Environment: CODE_SERVER (default: code-server on PATH), CHROMIUM (default: chromium on PATH).

import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { hash } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { type Browser, chromium, type Locator, type Page } from 'playwright-core';
import { findChromium, findCodeServer } from './programs';
import { until } from './wait';

const SETTINGS = {
  // Without a graphics card, every animation and blink costs processor time.
  'workbench.reduceMotion': 'on',
  'editor.cursorBlinking': 'solid',
  'editor.minimap.enabled': false,
  'git.enabled': false,
  // TypeScript's server takes seconds to start, and no test needs it.
  'files.associations': { '*.ts': 'plaintext' },
  'security.workspace.trust.startupPrompt': 'never',
  'workbench.startupEditor': 'none',
  'workbench.tips.enabled': false,
  'chat.disableAIFeatures': true,
  'workbench.secondarySideBar.defaultVisibility': 'hidden',
  'terminal.integrated.gpuAcceleration': 'off',
  'terminal.integrated.localEchoEnabled': 'off',
  'editor.wordBasedSuggestions': 'off',
  'files.autoSave': 'off',
  'telemetry.telemetryLevel': 'off',
  'extensions.autoCheckUpdates': false,
  'extensions.autoUpdate': false,
  'extensions.ignoreRecommendations': true,
  'json.schemaDownload.enable': false,
  'npm.fetchOnlinePackageInfo': false,
  'typescript.disableAutomaticTypeAcquisition': true,
};

const CHROMIUM_FLAGS = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  '--disable-gpu',
  '--no-first-run',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost',
  '--no-proxy-server',
];

/** Spinners and progress bars ignore `reduceMotion`, and have the window drawn sixty times a second. */
const STILLNESS = `{
  const sheet = new CSSStyleSheet();
  sheet.replaceSync('*, ::before, ::after { animation: none !important }');
  document.adoptedStyleSheets.push(sheet);
}`;

/** Installing takes seconds, so windows take turns with a folder of extensions while the package is the same. */
function takeInstallation(vsix: string) {
  const base = path.join(os.tmpdir(), `swage-extensions-${hash('sha1', fs.readFileSync(vsix))}`);
  for (let slot = 0; ; slot++) {
    const [folder, lock] = [`${base}-${slot}`, `${base}-${slot}.taken`];
    try {
      fs.mkdirSync(lock);
      return { folder, release: () => fs.rmdirSync(lock) };
    } catch (error) {
      if (error.code !== 'EEXIST') throw error;
    }
  }
}

/** Makes an attempt again and again until `result` shows. For what VS Code may drop without a sign. */
export const repeatUntilShown = (attempt: () => Promise<unknown>, result: Locator) =>
  until(async () => {
    await attempt();
    return result.waitFor({ timeout: 2000 }).then(
      () => true,
      () => false,
    );
  }, String(result));

/** A busy page may take a click and answer too late. What this returns tells whether one has reached `selector`. */
export async function watchClicks(page: Page, selector: string) {
  const clicks = await page.evaluateHandle((within) => {
    const seen = { isTaken: false };
    const note = ({ target }) => {
      seen.isTaken ||= !!target.closest(within);
    };
    document.addEventListener('click', note, { capture: true });
    return seen;
  }, selector);
  return async () => {
    // Input is taken in order, so an earlier click has arrived when this move has.
    await page.mouse.move(0, 0);
    return clicks.evaluate(({ isTaken }) => isTaken);
  };
}

const plain = (text) => text.replaceAll('\u00a0', ' ');
// Labels with an icon start with a space.
const exactly = (text) => new RegExp(`^\\s*${text.replace(/[.*+?^${}()|[\]\\]/g, '\\$&')}\\s*$`);

/**
 * `settings` and `env` are merged over the defaults, and an undefined variable
 * is removed. `workspace` is a .code-workspace file to open in place of `folder`. `trust: true` leaves workspace
 * trust on, so the window opens in Restricted Mode.
 */
export async function startVSCode({
  vsix,
  folder,
  workspace,
  trust = false,
  settings = {},
  keybindings = [],
  env = {},
  viewport = { width: 1440, height: 900 },
}) {
  const bin = findCodeServer();
  if (!bin) throw new Error('code-server not found: put it on PATH or set CODE_SERVER');
  const base = fs.realpathSync(folder ?? path.dirname(workspace));
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'vsc-'));
  let server: ChildProcess | undefined;
  let browser: Browser | undefined;
  let log = '';
  let installation: ReturnType<typeof takeInstallation> | undefined;

  const signal = (sig) => {
    try {
      return process.kill(-server.pid, sig);
    } catch {
      return false;
    }
  };
  const onExit = () => signal('SIGKILL');
  /** Stops the browser and code-server's process group. Daemons that the extension detached keep running. */
  async function stop({ keepData = false } = {}) {
    await browser?.close().catch(() => {});
    if (server && signal('SIGTERM')) await until(() => !signal(0), 'exit', 3000).catch(onExit);
    server = undefined;
    process.off('exit', onExit);
    installation?.release();
    installation = undefined;
    if (!keepData) fs.rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
  }

  try {
    fs.mkdirSync(path.join(dir, 'data/User'), { recursive: true });
    fs.writeFileSync(
      path.join(dir, 'data/User/settings.json'),
      JSON.stringify({ ...SETTINGS, 'security.workspace.trust.enabled': trust, ...settings }, null, 2),
    );
    fs.writeFileSync(path.join(dir, 'data/User/keybindings.json'), JSON.stringify(keybindings));
    fs.writeFileSync(path.join(dir, 'config.yaml'), 'auth: none\n');
    const childEnv = {
      ...process.env,
      EXTENSIONS_GALLERY: '{}',
      NODE_COMPILE_CACHE: path.join(os.tmpdir(), 'swage-editor-code'),
      ...env,
    };
    // conda-forge's launcher runs the first `node` on PATH, so put the one beside it first.
    childEnv.PATH = path.dirname(bin) + path.delimiter + childEnv.PATH;
    // These would move the listening address, or hand the command to an already running editor.
    for (const name of ['PORT', 'CODE_SERVER_HOST', 'CODE_SERVER_PARENT_PID', 'VSCODE_IPC_HOOK_CLI'])
      delete childEnv[name];
    const flagsFor = (extensions: string) => [
      ...['--config', `${dir}/config.yaml`, '--user-data-dir', `${dir}/data`, '--extensions-dir', extensions],
      ...['--disable-telemetry', '--disable-update-check'],
    ];

    installation = takeInstallation(vsix);
    const extensions = installation.folder;
    if (!fs.existsSync(`${extensions}/installed`)) {
      const copy = path.join(dir, 'copy.vsix'); // that launcher also splits arguments at spaces
      fs.copyFileSync(vsix, copy);
      await promisify(execFile)(bin, [...flagsFor(extensions), '--install-extension', copy], { env: childEnv });
      fs.writeFileSync(`${extensions}/installed`, '');
    }

    server = spawn(
      bin,
      [
        ...flagsFor(extensions),
        '--bind-addr',
        '127.0.0.1:0',
        '--auth',
        'none',
        '--disable-proxy',
        ...(trust ? [] : ['--disable-workspace-trust']),
      ],
      { env: childEnv, detached: true, stdio: ['ignore', 'pipe', 'pipe'] },
    );
    process.on('exit', onExit);
    server.on('error', (error) => {
      log += error.message;
    });
    for (const stream of [server.stdout, server.stderr])
      stream.on('data', (data) => {
        log += data;
      });
    const url = await until(
      () => {
        if (server.exitCode !== null) throw new Error(`code-server exited:\n${log}`);
        return log.match(/listening on (http:\/\/127\.0\.0\.1:\d+)\//)?.[1];
      },
      () => `code-server:\n${log}`,
      60_000,
    );

    browser = await chromium.launch({ executablePath: findChromium(), args: CHROMIUM_FLAGS });
    // code-server would compress its 16 MB script anew for every window.
    const extraHTTPHeaders = { 'Accept-Encoding': 'identity' };
    const context = await browser.newContext({ viewport, locale: 'en-US', extraHTTPHeaders });
    await context.addInitScript(STILLNESS);
    const page = await context.newPage();
    page.setDefaultTimeout(60_000);
    const ready = () =>
      page.locator('.monaco-workbench .part.statusbar .statusbar-item').first().waitFor({ timeout: 60_000 });
    const [kind, opened] = workspace ? ['workspace', fs.realpathSync(workspace)] : ['folder', base];
    await page.goto(`${url}/?${kind}=${encodeURIComponent(opened)}`);
    await ready();

    const input = page.locator('.quick-input-widget .quick-input-box input');
    const quickRow = (label) =>
      page
        .locator('.quick-input-list .monaco-list-row')
        .filter({ has: page.locator('.label-name').filter({ hasText: exactly(label) }) })
        .first();
    // An open palette lists no command that is registered later, and closes when anything else takes the focus.
    async function palette(query, label) {
      const wasClicked = await watchClicks(page, '.quick-input-list');
      await until(async () => {
        await page.keyboard.press('F1');
        try {
          await input.fill(query, { timeout: 2000 });
          await quickRow(label).waitFor({ timeout: 2000 });
          await quickRow(label).click({ timeout: 10_000 });
          return true;
        } catch {
          if (await wasClicked()) return true;
          if (await input.isVisible()) await input.press('Escape');
          return false;
        }
      }, `"${label}" in the palette`);
    }
    const texts = async (selector) => (await page.locator(selector).allInnerTexts()).map(plain);
    const terminal = page.locator('.terminal-wrapper.active .xterm:visible').first();

    const vs = {
      page,
      url,
      dir,
      stop,
      serverLog: () => log,
      /** Runs a command by its exact palette title, such as "View: Close All Editors". */
      runCommand: (title) => palette(`>${title}`, title),
      /** Picks an entry of the open quick pick by its exact label. */
      pick: (label, options = {}) => quickRow(label).click(options),
      /** Opens a file, given relative to the folder, and waits until its editor has the focus. */
      async openFile(file) {
        const name = path.basename(file);
        await palette(path.resolve(base, file), name);
        await page.locator(`.monaco-editor.focused[data-uri$="/${encodeURIComponent(name)}"]`).waitFor();
      },
      /** F9 does nothing until the extension host has registered a debugger, whereas the palette waits for that. */
      async setBreakpoint(file, line) {
        await vs.openFile(file);
        for (let at = 1; at < line; at++) await page.keyboard.press('ArrowDown');
        await vs.runCommand('Debug: Toggle Breakpoint');
        await page.locator('.codicon-debug-breakpoint').first().waitFor();
      },
      /**
       * Runs an editor command until its widget shows. VS Code drops a pending answer when any extension registers
       * a provider, as its built-in ones do for some seconds after a file opens.
       */
      summon: (title, widget) => repeatUntilShown(() => vs.runCommand(title), widget),
      /** Triggers completion at the cursor, and returns the visible labels. */
      async completions() {
        const rows = '.suggest-widget.visible .monaco-list-row .label-name';
        await vs.summon('Trigger Suggest', page.locator(rows).first());
        return texts(rows);
      },
      /** Shows the Problems panel, and returns the rows visible now: poll it with until(). */
      async problems() {
        if (!(await page.locator('.markers-panel').isVisible()))
          await vs.runCommand('View: Focus Problems (Errors, Warnings, Infos)');
        return page
          .locator('.markers-panel .monaco-list-row[aria-level="2"]')
          .evaluateAll((rows) => rows.map((r) => r.ariaLabel));
      },
      /** An editor that loses the focus cancels its pending lens request, so focus it if the lens is missing. */
      async clickLens(text) {
        const lens = page.locator('.codelens-decoration a:visible', { hasText: text }).first();
        if (!(await lens.isVisible())) await vs.runCommand('View: Focus Active Editor Group');
        await lens.click();
      },
      /** Shows an activity bar container by title (a click on the open one would hide it). */
      async openView(title) {
        const tab = page
          .locator('.activitybar .action-item')
          .filter({ has: page.locator(`a[aria-label^="${title}"]`) })
          .first();
        if ((await tab.getAttribute('aria-expanded')) !== 'true') await tab.click();
      },
      notification: (text) => page.locator('.notification-toast', { hasText: text }).first().waitFor(),
      /** The visible rows of the active terminal (no scrollback). */
      terminalText: async () =>
        plain(
          (await terminal.locator('.xterm-rows > div').allTextContents()).map((r) => r.trimEnd()).join('\n'),
        ).trimEnd(),
      /** Waits until the terminal shows a string or matches a RegExp, and returns its text. */
      async waitForTerminal(expected) {
        let text = '';
        await until(
          async () => {
            text = await vs.terminalText();
            return typeof expected === 'string' ? text.includes(expected) : expected.test(text);
          },
          () => `${expected} in the terminal, which shows:\n${text}`,
        );
        return text;
      },
      /** Types into the active terminal; "\n" presses Enter. */
      async terminalType(text) {
        await terminal.locator('.xterm-helper-textarea').focus();
        await page.keyboard.type(text);
      },
      /** A FrameLocator for the content of the only visible webview. */
      webview: () => page.locator('iframe.webview.ready:visible').contentFrame().frameLocator('#active-frame'),
      async reload() {
        await Promise.all([page.waitForEvent('load'), vs.runCommand('Developer: Reload Window')]);
        await ready();
      },
      screenshot: (file) => page.screenshot({ path: file }),
    };
    return vs;
  } catch (error) {
    await stop();
    throw error;
  }
}
