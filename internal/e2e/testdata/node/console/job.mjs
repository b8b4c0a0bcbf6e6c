// What a new user does: start a job, allow what it needs, take its work, and see the bill.
import assert from 'node:assert/strict'
import { rmSync } from 'node:fs'
import { dialog, follow, heading, paddock, page, press, read, see, shoot, start, write } from './rig.mjs'

const script = `
for try in $(seq 300); do curl -fs https://api.example.com/rates -o rates.json && break; sleep 0.5; done
test -s rates.json || exit 1
sed -i 's/^RATES = .*/RATES = json.load(open("rates.json"))/; 1i import json' convert.py
echo 'Rates are read from rates.json.' > NOTES
echo 'export RATES=rates.json' > .envrc`

export async function allowWhatWasBlocked() {
  write('convert.py', 'import sys\n\nRATES = {"EUR": 0.9}\n\n\ndef convert(amount, currency):\n    return amount * RATES[currency]\n')
  write('NOTES', 'Rates are fixed.\n')
  const job = start('run', '--name', 'update-rates', '--idle', '0', '--', 'sh', '-c', script)
  job.stdin.end()

  await heading('update-rates running')
  const blocked = page.getByRole('region', { name: 'Blocked requests' })
  await see('api.example.com:443', blocked)
  await follow(/^Network/)
  const log = page.getByRole('table', { name: 'Network log' })
  await see('blocked', log)
  await shoot('blocked')
  assert.equal(job.exitCode, null)
  await press('Allow api.example.com:443', blocked)
  assert.equal(await job.status, 0)
  await see('Allowed now', blocked)
  await see('allowed', log)
  await shoot('allowed')

  await page.getByLabel('A new rule').fill('not a rule!')
  await page.keyboard.press('Enter')
  await see('not a rule!', page.getByRole('alert'))
  await press('Remove allow api.example.com:443')
  await see('Allow api.example.com:443', blocked)
}

export async function reviewAndApply() {
  await follow(/^Changes/)
  await see('4 changed files')
  await see('+RATES = json.load(open("rates.json"))')
  await see('Could run on the host later')
  await shoot('changes')

  // What is applied is what was read, merged with what the folder has now.
  await paddock('exec', 'update-rates', '--', 'sh', '-c', 'echo unread > rates.json')
  write('convert.py', `${read('convert.py')}# mine\n`)
  write('NOTES', 'Rates are mine.\n')
  await page.getByLabel('Apply .envrc').uncheck()
  await press('Apply 3 files…')
  await see('because of 1 conflict', dialog)
  await shoot('conflict')
  assert.ok(await dialog.getByRole('button', { name: 'Apply' }).isDisabled())
  assert.throws(() => read('rates.json'))
  await dialog.getByLabel('Keep my side').check()
  await see('merged: both sides edited it', dialog)

  // A plan that is no longer the one on show is not carried out.
  write('rates.json', 'mine\n')
  await press('Apply', dialog)
  await see('your folder has changed since the plan was shown', dialog)
  await see(/^1 change in /, dialog)
  assert.doesNotMatch(read('convert.py'), /json\.load/)
  rmSync(`${process.env.PROJECT}/rates.json`)
  await press('Apply', dialog)
  await see(/^2 changes in /, dialog)
  await press('Apply', dialog)

  await see('Applied 2 changes')
  assert.match(read('rates.json'), /"EUR": 0.92/)
  assert.match(read('convert.py'), /^import json\n.*json\.load.*# mine\n$/s)
  assert.equal(read('NOTES'), 'Rates are mine.\n')
  assert.throws(() => read('.envrc'))
  await see('2 changed files')
  assert.equal(await paddock('diff', '--name-only'), '.envrc\nrates.json')
}

export async function seeUsageAndCost() {
  await follow('See what the run used')
  await heading('Usage of update-rates')
  const total = async (name) => Number.parseFloat(await page.locator(`.totals div:has(dt:text-is("${name}")) dd`).innerText())
  for (const name of ['Running', 'CPU time', 'Peak memory', 'Traffic']) assert.ok((await total(name)) > 0, name)
  const quote = page.getByRole('table', { name: 'Cost elsewhere' }).getByRole('row', { name: /^E2B/ }).first()
  assert.match(await quote.innerText(), /\$0\.0*[1-9]/)
  await see(/List prices of \d{4}-\d\d-\d\d/)
  await page.getByRole('list', { name: 'Caveats' }).getByRole('listitem').first().waitFor()
  await shoot('cost')

  await follow('All usage')
  await press('By day')
  await see(/^\d{4}-\d\d-\d\d$/, page.getByRole('table', { name: 'Usage' }))
  await shoot('usage')
}
