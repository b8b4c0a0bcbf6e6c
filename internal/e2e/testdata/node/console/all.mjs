import assert from 'node:assert/strict'
import * as beginning from './beginning.mjs'
import * as inside from './inside.mjs'
import * as job from './job.mjs'
import * as managing from './managing.mjs'
import { browser, faults, page, shoot } from './rig.mjs'

const steps = [
  beginning.logIn,
  beginning.emptyPages,
  job.allowWhatWasBlocked,
  job.reviewAndApply,
  job.seeUsageAndCost,
  inside.terminal,
  inside.hostileTextStaysText,
  inside.previewIsApart,
  inside.screen,
  managing.forkPauseSnapshot,
  managing.discard,
  managing.thousandByKeyboard,
  managing.themes,
  beginning.stopAndLogOut,
]

try {
  for (const step of steps) {
    const began = Date.now()
    await step()
    assert.deepEqual(faults, [], step.name)
    console.log(`${step.name}: ${Date.now() - began} ms`)
  }
  console.log('all steps passed')
} catch (error) {
  await shoot('failure')
  console.error(faults, await page.locator('body').innerText())
  console.error(error.stack)
  process.exitCode = 1
} finally {
  await browser.close()
}
