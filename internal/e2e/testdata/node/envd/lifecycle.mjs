import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { test } from 'node:test'
import { collector, envd, failure, newest, sandbox, sdk, until } from './rig.mjs'

const { commands, files } = sandbox
const gone = newest ? [sdk.SandboxNotRunningError] : [sdk.TimeoutError, sdk.SandboxNotFoundError]
const isGone = (error) => assert.ok(gone.some((kind) => error instanceof kind), error)

test('streams outlast a fork, which has its own files and token', async () => {
  const [seen, names] = [collector(), []]
  const cat = await commands.run('cat', { background: true, stdin: true, onStdout: seen.add })
  const watch = await files.watchDir('/tmp', (event) => names.push(event.name))
  const [fork] = await sandbox.fork({ timeoutMs: 300_000 })
  await cat.sendStdin('original\n')
  await seen.has('original\n')
  await files.write('/tmp/after-fork', '')
  await until('the event', () => names.includes('after-fork'))
  await watch.stop()

  // More than the agent keeps: the original's listener must not hold back the copy.
  const copy = await fork.commands.connect(cat.pid)
  await copy.sendStdin('x'.repeat(2 << 20))
  await copy.closeStdin()
  assert.equal((await copy.wait()).stdout.length, 2 << 20)
  assert.equal(seen.text, 'original\n')
  await cat.kill()

  const pair = [sandbox, fork].map((box) => [box, randomBytes(100_000)])
  for (const [box, data] of pair) await box.files.write('own', new Blob([data]))
  for (const [box, data] of pair) {
    assert.ok(data.equals(await box.files.read('own', { format: 'bytes' })))
    assert.ok(data.equals(Buffer.from(await (await fetch(await box.downloadUrl('own'))).arrayBuffer())))
  }
  assert.equal((await envd('/files?path=own', { headers: { 'X-Access-Token': sandbox.envdAccessToken } }, fork)).status, 401)
  assert.equal((await envd('/files' + new URL(await sandbox.downloadUrl('own')).search, {}, fork)).status, 401)
  await fork.kill()
})

test('a stream does not hold up a pause, and its process is there afterwards', async () => {
  const cat = await commands.run('cat', { background: true, stdin: true, timeoutMs: 0 })
  let watchEnd
  await files.watchDir('/tmp', () => {}, { onExit: (error) => (watchEnd = error) })
  await sandbox.pause()
  isGone(await failure(cat.wait()))
  await until('the watch to end', () => watchEnd)
  isGone(watchEnd)
  assert.equal(await sandbox.isRunning(), false)
  isGone(await failure(commands.run('true')))
  assert.equal((await fetch(await sandbox.downloadUrl('own'))).status, 502)

  await sandbox.connect()
  assert.equal(await sandbox.isRunning(), true)
  const seen = collector()
  await commands.connect(cat.pid, { onStdout: seen.add })
  const replies = ['x'.repeat(8192) + '\n', 'short\n']
  for (const reply of replies) await commands.sendStdin(cat.pid, reply)
  await seen.has('short\n')
  assert.equal(seen.text, replies.join(''))
})

test('a killed sandbox is known for one', async () => {
  const sleeper = await commands.run('sleep 7006', { background: true })
  await sandbox.kill()
  await assert.rejects(sleeper.wait())
  assert.equal(await sandbox.isRunning(), false)
  isGone(await failure(commands.list()))
  isGone(await failure(files.read('own')))
})
