// What only Python's SDK, or a faulty caller, would send.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { envd, rpc, stream } from './rig.mjs'

test('a tagged process is kept alive, and ended politely', async () => {
  const process = { cmd: 'cat' }
  const events = stream('process.Process/Start', { process, tag: 'named' }, { 'Keepalive-Ping-Interval': '1' })
  const next = async () => (await events.next()).value
  const { pid } = (await next()).event.start
  assert.deepEqual(await next(), { event: { keepalive: {} } })
  assert.deepEqual((await rpc('process.Process/List', {})).processes.at(-1), { pid, tag: 'named', config: process })
  assert.deepEqual(await rpc('process.Process/SendSignal', { process: { tag: 'named' }, signal: 'SIGNAL_SIGTERM' }), {})
  const rest = []
  for await (const message of events) if (!message.event?.keepalive) rest.push(message)
  assert.deepEqual(rest, [{ event: { end: { exitCode: -1, exited: false, status: 'signal: terminated', error: 'signal: terminated' } } }, {}])
})

test('bad requests are refused', async () => {
  const list = (request, headers) => rpc('process.Process/List', request, headers)
  assert.ok((await list({})).processes)
  for (const token of ['', 'wrong']) {
    assert.equal((await list({}, { 'X-Access-Token': token })).code, 'unauthenticated')
    assert.equal((await envd('/files?path=/etc/passwd', { headers: { 'X-Access-Token': token } })).status, 401)
  }
  assert.equal((await list('{')).code, 'invalid_argument')
  assert.match((await list({ sorted: true })).message, /sorted/)
  assert.match((await stream('process.Process/Start', { process: { cmd: 'true', nice: 1 } }).next()).value.error.message, /nice/)
  assert.ok((await rpc('filesystem.Filesystem/CreateWatcher', { path: '/home', allowNetworkMounts: true })).watcherId)
  assert.match((await list(' '.repeat(16 << 20) + '{}')).message, /16 MiB/)
  assert.equal((await list({}, { 'Connect-Timeout-Ms': '-1' })).code, 'invalid_argument')
  assert.equal((await list({}, { 'Content-Type': 'application/proto' })).code, 'unimplemented')
  assert.equal((await rpc('process.Process/SendSignal', { process: {}, signal: [] })).code, 'invalid_argument')
  assert.equal((await rpc('process.Process/SendSignal', { process: { pid: 1 }, signal: 9 })).code, 'not_found')
  for (const process of [{}, { cmd: 'no-such-program' }]) {
    assert.equal((await stream('process.Process/Start', { process }).next()).value.error.code, 'invalid_argument')
  }
  const cut = '--b\r\nContent-Disposition: form-data; name="file"; filename="cut"\r\n\r\nhalf'
  const post = async (body) => (await envd('/files', { method: 'POST', body, headers: { 'Content-Type': 'multipart/form-data; boundary=b' } })).status
  assert.deepEqual([await post(cut), await post(cut + '\r\n--b--\r\n')], [400, 200])
})
