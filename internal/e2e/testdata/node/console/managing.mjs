import assert from 'node:assert/strict'
import { choose, dialog, follow, heading, paddock, page, press, read, see, shoot, until } from './rig.mjs'

const sandboxes = async () => JSON.parse(await paddock('ls', '--json'))

export async function forkPauseSnapshot() {
  await choose('dev', 'Overview')
  await press('Fork')
  await dialog.getByLabel('Copies').fill('2')
  await page.keyboard.press('Enter')
  await page.getByRole('treeitem', { level: 2 }).nth(1).waitFor()

  await press('Snapshot')
  await page.keyboard.type('not a name!\n')
  await dialog.getByRole('alert').waitFor()
  await dialog.getByLabel('Name').fill('before')
  await press('Save', dialog)
  await see('paddock create --image before')
  await press('Dismiss')
  await shoot('overview')

  await press('Pause')
  await heading('dev paused')
  for (const [tab, what] of [['Terminal', 'open a terminal'], ['Files', 'see its files'], ['Preview', 'see its servers']]) {
    await follow(tab)
    await see(`Wake it to ${what}`)
  }
  assert.equal((await sandboxes()).find(({ name }) => name === 'dev').state, 'paused', 'looking woke it')
  await press('Wake it to see its servers')
  await heading('dev running')

  await follow('Images')
  await see('before', page.getByRole('table', { name: 'Snapshots' }))
  await shoot('images')
}

export async function discard() {
  await choose('update-rates', 'Changes')
  await press('Discard…')
  await see('2 changed files that you have not applied', dialog)
  await press('Discard and remove', dialog)
  await see('This sandbox is gone')
  assert.ok(!(await sandboxes()).some(({ name }) => name === 'update-rates'))
  assert.throws(() => read('.envrc'))
  await follow('See what it used')
  await heading('Usage of update-rates')
}

/** The page gets a list with made-up sandboxes before the real ones. */
export async function thousandByKeyboard() {
  const real = await sandboxes()
  const madeUp = Array.from({ length: 1000 - real.length }, (_, n) => ({ id: `m${n}`, name: `job-${n}`, state: 'paused', image: 'base' }))
  await page.route('**/api/sandboxes', (route) => route.fulfill({ json: [...madeUp, ...real] }))
  await page.keyboard.press('s')
  await see('1,000 sandboxes')
  const rows = page.getByRole('treeitem')
  assert.ok((await rows.count()) < 60, 'rows out of view are drawn')

  const selected = (name) => page.getByRole('treeitem', { selected: true, name }).waitFor()
  await page.keyboard.press('/')
  await page.keyboard.type('paused job-77')
  await see('11 of 1,000')
  await page.keyboard.press('Enter')
  await selected(/^job-77 /)
  await page.keyboard.press('j')
  await selected(/^job-770 /)
  await page.keyboard.press('/')
  await page.keyboard.press('Escape')
  await see(/^1,000 sandboxes/)
  await page.keyboard.press('End')
  await page.getByRole('treeitem', { selected: true, level: 2 }).waitFor()
  await see('Fork of')
  await shoot('thousand')
  await page.unrouteAll()

  await page.keyboard.press('?')
  await see('Leave the terminal', dialog)
  await page.keyboard.press('Escape')
  await dialog.waitFor({ state: 'detached' })
}

export async function themes() {
  const isDark = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 128)
  assert.equal(await isDark(), false)
  await page.emulateMedia({ colorScheme: 'dark' })
  assert.equal(await isDark(), true)
  await press('Theme: system')
  await page.reload()
  await until('the chosen theme to outlast a reload', async () => !(await isDark()))
  await press('Theme: light')
  await press('Theme: dark')
}
