import assert from 'node:assert/strict'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { choose, context, follow, paddock, page, press, see, shoot, start, until, write } from './rig.mjs'

const markup = '<img src=x onerror=alert(1)>'
const inGuest = (script) => paddock('exec', 'dev', '--', 'sh', '-c', script)

async function enter(line) {
  await page.keyboard.insertText(line)
  await page.keyboard.press('Enter')
}

export async function terminal() {
  write('bin/paddock-desktop', '#!/bin/sh\necho \'{"port": 5999, "password": "made-up"}\'\n', 0o755)
  write('servers.py', readFileSync('console/servers.py'))
  await paddock('create', '--name', 'dev', '--idle', '0', '--workspace', '.', '--env', 'PATH=/workspace/bin:/usr/bin:/bin')
  await paddock('exec', '--detach', 'dev', '--', 'python3', '-u', 'servers.py')
  await choose('dev', 'Terminal')
  const rows = page.locator('.xterm-rows:visible')
  await see('$', rows)
  await enter('kept=$((6*7)); seq 30000; printf "\\e[38;2;255;128;0m%s in %s\\e[m\\n" $kept "$(stty size)"')
  const size = (await rows.getByText(/^42 in/).innerText()).match(/in (\d+) (\d+)/).slice(1).map(Number)
  assert.equal(size[0], await rows.locator('> div').count())
  assert.ok(size[1] > 100, `the shell has ${size[1]} columns`)
  await shoot('terminal')

  // The keyboard can leave, and the shell outlasts a look elsewhere and a pause.
  await page.keyboard.press('F6')
  await page.keyboard.press('1')
  await page.getByRole('img', { name: /^Memory, at most [1-9]/ }).waitFor()
  await paddock('pause', 'dev')
  await page.keyboard.press('2')
  await page.locator('.xterm:visible').click()
  await enter('echo still $kept; exit 3')
  await see('still 42', rows)
  await see('The shell ended with status 3')

  await page.getByLabel('What the terminal shows').selectOption({ label: 'Output of python3 -u servers.py' })
  await see('servers are listening', rows)
}

export async function hostileTextStaysText() {
  await inGuest(`printf '%s\\n' '${markup}' 'a\u202eb' > '${markup}\u202e.html'`)
  await follow('Files')
  await see('servers.py')
  await shoot('files')
  await press(`${markup}\\u202e.html`)
  assert.equal(await page.locator('pre.content').innerText(), `${markup}\na\\u202eb\n`)
  const [download] = await Promise.all([page.waitForEvent('download'), press('Download')])
  assert.equal(readFileSync(await download.path(), 'utf8'), `${markup}\na\u202eb\n`)

  await follow(/^Changes/)
  const diff = page.getByRole('region', { name: `${markup}\\u202e.html` })
  await see(`+${markup}`, diff)
  await see('+a\\u202eb', diff)

  await inGuest(`curl -s --request-target '/${markup.replaceAll(' ', '/')}' http://refused.example.com`)
  await follow(/^Network/)
  await see(/refused\.example\.com:80/)
  assert.equal(await page.locator('main img').count(), 0)
}

export async function previewIsApart() {
  await follow('Preview')
  await press('Port 8000')
  const frame = page.frameLocator('iframe[title="Port 8000"]')
  const report = JSON.parse(await frame.locator('#report').innerText())
  await shoot('preview')
  assert.match(report.host, /^8000-\w{26}\.localhost$/)
  assert.deepEqual({ ...report, host: '' }, { host: '', own: true, outside: false, stored: [], parent: false })

  // In a tab of its own it may keep cookies, but for itself alone.
  const [tab] = await Promise.all([context.waitForEvent('page'), follow('Open in a tab')])
  await tab.locator('#report').waitFor()
  assert.deepEqual([...new Set((await context.cookies()).map(({ domain }) => domain))], [report.host])
  assert.equal(await tab.evaluate(() => opener), null)

  // The control: without the preview's policy, the same page gets out. It still finds no login on the console's host.
  const forward = start('port', 'dev', '0:8000')
  const [line] = await once(forward.stdout, 'data')
  await tab.goto(`http://${String(line).split(' ')[0]}`)
  const control = JSON.parse(await tab.locator('#report').innerText())
  assert.deepEqual([control.outside, control.stored], [true, []])
  await tab.close()
  forward.kill()
  await forward.status

  const token = await page.evaluate(() => localStorage.getItem('paddock-token'))
  const received = await inGuest('cat /tmp/received')
  assert.ok(received.includes(report.host) && !received.includes(token))
}

export async function screen() {
  await page.evaluate(() => (location.hash = location.hash.replace('preview', 'screen')))
  await see('You are only watching')
  const canvas = page.locator('canvas')
  const shows = (colour) =>
    until(`the screen to be ${colour}`, async () => colour === (await canvas.evaluate((it) => it.getContext('2d').getImageData(1, 1, 1, 1).data.join())))
  await shows('0,0,255,255')
  await canvas.click()
  await press('Take control')
  await canvas.click()
  await shows('0,255,0,255')
  assert.equal(await inGuest('cat /tmp/clicks'), 'click')
}
