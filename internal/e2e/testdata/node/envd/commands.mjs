import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { test } from 'node:test'
import { bytes, collector, failure, newest, sandbox, sdk, sh, until } from './rig.mjs'

const { commands, pty } = sandbox
const listed = async (pid) => (await commands.list()).find((process) => process.pid === pid)
const running = async (line) => (await sh(`cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '; true`)).includes(line)

test('a command has its user, folder and variables', async () => {
  const show = 'echo $(id -un) $USER $HOME $PWD $OUTER $BOTH $E2B_SANDBOX $E2B_SANDBOX_ID'
  assert.equal(await sh(show, { envs: { BOTH: 'call' } }), `user user /home/user /home/user sandbox call true ${sandbox.sandboxId}\n`)
  assert.match(await sh(show, { user: 'root' }), /^root root \/root \/root sandbox sandbox /)
  await sh('mkdir sub')
  for (const cwd of ['sub', '~/sub', '/home/user/sub']) assert.equal(await sh('pwd', { cwd }), '/home/user/sub\n')
  await assert.rejects(sh('true', { cwd: '/missing' }), sdk.InvalidArgumentError)
  await assert.rejects(sh('true', { user: 'stranger' }), sdk.AuthenticationError)
})

test('a failure is a CommandExitError', async () => {
  const error = await failure(sh('echo out; echo err >&2; exit 3'))
  assert.ok(error instanceof sdk.CommandExitError, error)
  assert.deepEqual([error.exitCode, error.error, error.stdout, error.stderr], [3, 'exit status 3', 'out\n', 'err\n'])
})

test('output is not altered', async () => {
  assert.equal(await sh(String.raw`printf '\n\na\r\n\nb'`), '\n\na\r\n\nb')
  const seen = collector()
  const split = String.raw`printf '\xf0\x9f'; sleep 0.1; printf '\x98\x80'; yes 漢字語 | head -n 120000`
  const whole = await sh(split, { onStdout: seen.add })
  assert.ok(whole === '😀' + '漢字語\n'.repeat(120000) && seen.text === whole)
})

test('a reader that stalls holds the command back, and loses nothing', async () => {
  let release
  const stalled = new Promise((resolve) => (release = resolve))
  const seen = collector()
  const onStdout = (text) => (seen.add(text), stalled)
  const flood = randomBytes(12 << 20).toString('hex') // more than all buffers on the way
  await sandbox.files.write('flood', flood)
  const handle = await commands.run('cat flood && rm flood', { background: true, onStdout })
  await seen.has(flood[0])
  await sh('sleep 1')
  assert.equal(await sandbox.files.exists('flood'), true)
  release()
  assert.ok((await handle.wait()).stdout === flood)
})

test('the end waits for the pipes to close', async () => {
  assert.equal(await sh('(sleep 0.6; echo late) & echo early'), 'early\nlate\n')
})

test('a timeout ends all of a command, but not what an ended one left behind', async () => {
  await sh('sleep 7001 >/dev/null 2>&1 &', { timeoutMs: 2500 })
  await assert.rejects(sh('sleep 7002 & sleep 7003', { timeoutMs: 2500 }), sdk.TimeoutError)
  await until('the children to go', async () => !(await running('sleep 7002')))
  assert.ok(await running('sleep 7001'))
})

test('input arrives line by line, from any caller', async () => {
  const [first, second] = [collector(), collector()]
  const cat = await commands.run('cat', { background: true, stdin: true, onStdout: first.add, envs: { A: 'b' }, cwd: '/tmp' })
  assert.deepEqual(await listed(cat.pid), { pid: cat.pid, cmd: '/bin/bash', args: ['-l', '-c', 'cat'], envs: { A: 'b' }, cwd: '/tmp' })
  await cat.sendStdin('one\n')
  await first.has('one\n')
  const other = await commands.connect(cat.pid, { onStdout: second.add })
  const long = 'x'.repeat(3 << 20)
  await commands.sendStdin(cat.pid, bytes(long))
  await commands.closeStdin(cat.pid)
  assert.ok((await cat.wait()).stdout === 'one\n' + long && (await other.wait()).stdout === long)

  const deaf = await commands.run('sleep 7004', { background: true })
  await assert.rejects(deaf.sendStdin('x'), sdk.InvalidArgumentError)
  assert.equal(await deaf.kill(), true)
  assert.equal((await failure(deaf.wait())).exitCode, -1)
})

test('a dropped stream neither kills nor stalls', async () => {
  const handle = await commands.run('read; head -c 3M /dev/zero; touch went-on; sleep 7005', { background: true, stdin: true })
  await handle.disconnect()
  await handle.sendStdin('\n')
  await handle.closeStdin()
  await until('the command to go on', () => sandbox.files.exists('went-on'))
  assert.equal(await commands.kill(handle.pid), true)
  assert.equal(await listed(handle.pid), undefined)
  assert.equal(await commands.kill(handle.pid), false)
  await assert.rejects(commands.connect(handle.pid), sdk.NotFoundError)
})

test('a terminal is typed at, resized, joined and killed', async () => {
  const [screen, joined] = [collector(), collector()]
  const shell = await pty.create({ cols: 91, rows: 17, onData: screen.add, cwd: '/tmp', envs: { A: 'b' } })
  await pty.sendInput(shell.pid, bytes('echo $(stty size) $TERM $PWD $A\n'))
  await screen.has('17 91 xterm-256color /tmp b')
  await shell.disconnect()
  const again = await pty.connect(shell.pid, { onData: joined.add })
  await pty.resize(shell.pid, { cols: 100, rows: 30 })
  await pty.sendInput(shell.pid, bytes('stty size; exit 4\n'))
  assert.equal((await failure(again.wait())).exitCode, 4)
  assert.match(joined.text, /30 100/)

  const doomed = await pty.create({ cols: 80, rows: 24, onData() {} })
  assert.equal(await pty.kill(doomed.pid), true)
  assert.equal((await failure(doomed.wait())).exitCode, -1)
  assert.equal(await pty.kill(doomed.pid), false)
})

if (newest) {
  test('input is streamed', async () => {
    const seen = collector()
    const cat = await commands.run('cat', { background: true, stdin: true, onStdout: seen.add })
    const input = commands.streamInput(cat.pid)
    for (const line of ['one\n', 'two\n']) {
      await input.send(line)
      await seen.has(line)
    }
    await input.close()
    await cat.kill()
    const late = commands.streamInput(cat.pid)
    await late.send('x')
    await assert.rejects(late.close(), sdk.NotFoundError)

    const shell = await pty.create({ cols: 80, rows: 24, onData: seen.add })
    const keys = pty.streamInput(shell.pid)
    await keys.send(bytes('echo $((6*7))\n'))
    await seen.has('42')
    await keys.close()
    await shell.kill()
  })
}
