// Leaves a screenshot after each click, for the caller to look at.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { request } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox } from '@e2b/desktop'
import { run, until } from './control/lib.mjs'
import { overHTTP } from './mcp/lib.mjs'

const patient = { timeoutMs: 1_800_000 }
const rules = { 'a.example.com': [{ transform: { headers: { 'X-Key': 'inspected' } } }] }
const desktop = await Sandbox.create({ ...patient, resolution: [900, 700], network: { allowOut: ['a.example.com'], denyOut: ['0.0.0.0/0'], rules } })
assert.deepEqual(await desktop.getScreenSize(), { width: 900, height: 700 })
await desktop.commands.run('python3 -m http.server 8000 -d site', { background: true, timeoutMs: 0 })
await desktop.files.write('site/index.html', await readFile('desktop.html', 'utf8'))
await run(desktop, 'curl -fsS --retry 30 --retry-delay 1 --retry-connrefused localhost:8000')

const title = () => desktop.getCurrentWindowId().then((id) => desktop.getWindowTitle(id)).catch(() => '')
async function shows(text) {
  const deadline = Date.now() + 120_000
  for (let seen; !(seen = await title()).startsWith(text); await sleep(250)) assert.ok(Date.now() < deadline, `the window is ${seen}, not ${text}`)
}
async function click(count) {
  await desktop.leftClick(450 + count, 500)
  await shows(`clicked ${count}`)
  await writeFile(`clicked-${count}.png`, await desktop.screenshot())
}

await desktop.open('http://localhost:8000')
await shows('clicked 0')
await desktop.write("it's me")
await desktop.press('enter')
await shows("typed it's me")
await click(1)
assert.deepEqual(await desktop.getCursorPosition(), { x: 451, y: 500 })

await desktop.pause()
await desktop.connect(patient)
await click(2)

const model = await overHTTP(`?sandbox=${desktop.sandboxId}`)
await model.ok('click', { x: 460, y: 500 })
await shows('clicked 3')
await writeFile('clicked-3.png', (await model.call('screenshot')).content[0].data, 'base64')

/** Returns the kinds of login that the VNC server behind a WebSocket offers. */
async function askLogins(url) {
  const headers = { Host: url.host, Connection: 'Upgrade', Upgrade: 'websocket', Origin: url.origin, 'Sec-WebSocket-Version': 13, 'Sec-WebSocket-Key': 'A'.repeat(22) + '==', 'Sec-WebSocket-Protocol': 'binary' }
  const signal = AbortSignal.timeout(20_000)
  const [, socket, head] = await once(request(`${process.env.E2B_API_URL}/websockify`, { headers }).end(), 'upgrade', { signal })
  try {
    const greeting = (head.length ? head : (await once(socket, 'data', { signal }))[0]).subarray(2)
    assert.equal(greeting.toString(), 'RFB 003.008\n')
    socket.write(Buffer.concat([Buffer.from([0x82, 0x80 | greeting.length, 0, 0, 0, 0]), greeting]))
    const [offer] = await once(socket, 'data', { signal })
    return [...offer.subarray(3)]
  } finally {
    socket.destroy()
  }
}
// x11vnc may take a client for a plain one, and give no upgrade, if a busy host holds its request back for a moment.
const logins = (url) => askLogins(url).catch(() => askLogins(url)).catch(() => askLogins(url))
const [none, password] = [1, 2]

// The console's view is no stream of the SDK's, and is not open to whoever has the sandbox's id.
const { port } = JSON.parse(await run(desktop, 'paddock-desktop screen'))
assert.deepEqual(await logins(new URL(`http://${desktop.getHost(port)}`)), [password])
for (const requireAuth of [false, true]) {
  await desktop.stream.start({ requireAuth })
  assert.deepEqual(await logins(new URL(desktop.stream.getUrl())), [requireAuth ? password : none])
  assert.match(await run(desktop, 'curl -fsS localhost:6080/vnc.html'), /noVNC/)
  await desktop.stream.stop()
  await run(desktop, 'pgrep -x x11vnc | xargs -r kill -9 || true') // the SDK only asks it to end
  await until('the stream to end', async () => !(await run(desktop, 'pgrep -x "x11vnc|websockify" || true')))
}

await desktop.launch('google-chrome', 'https://a.example.com/')
await shows('the lab saw inspected')
await desktop.kill()
