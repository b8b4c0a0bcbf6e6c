import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import { chromium } from 'playwright-core'

const project = process.env.PROJECT
const patience = 90_000

export async function paddock(...args) {
  return (await promisify(execFile)('paddock', args, { cwd: project })).stdout.trim()
}

/** Starts a command, and returns it with the promise of its status. */
export function start(...args) {
  const child = spawn('paddock', args, { cwd: project, stdio: ['pipe', 'pipe', 'inherit'] })
  return Object.assign(child, { status: once(child, 'exit').then(([status]) => status) })
}

export const read = (name) => readFileSync(join(project, name), 'utf8')

export function write(name, text, mode) {
  mkdirSync(dirname(join(project, name)), { recursive: true })
  writeFileSync(join(project, name), text, { mode })
}

// The lab confines the browser, whose own sandbox needs rights that the test's user may lack.
export const browser = await chromium.launch({
  executablePath: '/usr/bin/chromium',
  args: ['--disable-gpu', '--disable-features=HttpsUpgrades'],
  timeout: patience,
})
export const context = await browser.newContext({ viewport: { width: 1280, height: 760 } })
context.setDefaultTimeout(patience)
export const page = await context.newPage()

/** What the console's own page must never do: throw, break its policy, open a dialog, or ask another host. */
export const faults = []
const isOwn = (url) => url.startsWith('http://127.0.0.1:')
page.on('pageerror', (error) => error.stack?.includes('.localhost') || faults.push(error.stack))
page.on('dialog', (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss())
await page.exposeFunction('noteFault', (fault) => faults.push(fault))
await page.addInitScript(() => {
  if (window === top) addEventListener('securitypolicyviolation', (event) => noteFault(`${event.violatedDirective} at ${event.sourceFile}`))
})
page.on('request', (request) => request.frame() === page.mainFrame() && !isOwn(request.url()) && faults.push(`a request: ${request.url()}`))

export const see = (text, where = page) => where.getByText(text).filter({ visible: true }).first().waitFor()
export const press = (name, where = page) => where.getByRole('button', { name, exact: typeof name === 'string' }).first().click()
export const follow = (name) => page.getByRole('link', { name }).first().click()
export const dialog = page.getByRole('dialog')
export const heading = (name) => page.getByRole('heading', { level: 1, name }).waitFor()

export async function choose(name, tab) {
  await follow(/^Sandboxes/)
  await page.getByRole('treeitem').getByText(name, { exact: true }).click()
  await heading(name)
  await follow(new RegExp(`^${tab}`))
}

export async function shoot(name) {
  if (!process.env.PADDOCK_SCREENSHOTS) return
  for (const colorScheme of ['dark', 'light']) {
    await page.emulateMedia({ colorScheme })
    await page.screenshot({ path: join(process.env.PADDOCK_SCREENSHOTS, `${name}-${colorScheme}.png`) })
  }
}

export async function until(what, condition) {
  for (const began = Date.now(); !(await condition()); await setTimeout(50)) {
    if (Date.now() - began > patience) throw new Error(`gave up waiting for ${what}`)
  }
}
