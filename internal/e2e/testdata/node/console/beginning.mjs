import assert from 'node:assert/strict'
import { context, faults, follow, paddock, page, press, see, shoot, start, until } from './rig.mjs'

export async function logIn() {
  const link = await paddock('ui')
  await page.goto(new URL(link).origin)
  await see('Log in to Paddock')
  await shoot('login')
  await page.goto(link)
  await see('No sandboxes yet')
  await shoot('empty')
  assert.ok(!page.url().includes('login'), 'the code is still in the address')
  assert.deepEqual(await context.cookies(), [])

  await press('Log out')
  await see('Log in to Paddock')
  await page.goto(link)
  await see('This link has been used')
  await page.goto(await paddock('ui'))
  await see('No sandboxes yet')

  // The policy is in force.
  await assert.rejects(page.evaluate(() => fetch('http://outside.example.com/console', { mode: 'no-cors' })))
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = '<b>markup</b>')), /TrustedHTML/)
  await until('the rig to notice both breaches', () => faults.length === 2)
  faults.length = 0
}

export async function emptyPages() {
  await follow('Images')
  await see('No stored images')
  await follow('Usage')
  await see('Nothing has been used')
  await follow('Secrets')
  await see('No secrets yet')

  const value = 'made-up-value-0123456789'
  const setting = start('secret', 'set', 'DEPLOY_TOKEN', '--host', 'deploy.example.com')
  setting.stdin.end(value)
  assert.equal(await setting.status, 0)
  const [reply] = await Promise.all([page.waitForResponse('**/api/secrets'), page.reload()])
  await see('DEPLOY_TOKEN')
  assert.ok(!(await reply.text()).includes(value))
  await shoot('secrets')
  await follow('Sandboxes')
}

export async function stopAndLogOut() {
  const { port } = new URL(page.url())
  await paddock('ui', '--stop')
  await see('The console does not answer')
  await shoot('stopped')
  const link = await paddock('ui', '--port', port)
  await see('Log in to Paddock')
  await page.goto(link)
  await page.getByRole('tree').waitFor()
}
