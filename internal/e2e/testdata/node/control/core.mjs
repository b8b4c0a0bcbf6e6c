// What every isolation tier must do for the SDK. It leaves one sandbox.
import assert from 'node:assert/strict'
import { ALL_TRAFFIC, CommandExitError, Sandbox } from 'e2b'

const network = { allowOut: ['a.example.com'], denyOut: [ALL_TRAFFIC] }
const sandbox = await Sandbox.create({ envs: { GREETING: 'hello' }, network })
const sh = async (command, options) => (await sandbox.commands.run(command, options)).stdout

assert.equal(await sh('echo $GREETING $(id -un) $PWD'), 'hello user /home/user\n')
await assert.rejects(sh('echo bad >&2; exit 3'), (error) => error instanceof CommandExitError && error.exitCode === 3 && error.stderr === 'bad\n')

await sandbox.files.write('site/index.html', 'served')
await sandbox.files.rename('site/index.html', 'site/page')
assert.deepEqual((await sandbox.files.list('site')).map((entry) => entry.name), ['page'])
await sh('echo made >site/other')
assert.equal(await sandbox.files.read('site/other'), 'made\n')

const cat = await sandbox.commands.run('head -n 1', { background: true, stdin: true })
await sandbox.commands.sendStdin(cat.pid, 'typed\n')
assert.equal((await cat.wait()).stdout, 'typed\n')

let screen = ''
const terminal = await sandbox.pty.create({ cols: 91, rows: 17, onData: (data) => void (screen += Buffer.from(data)) })
await sandbox.pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
await terminal.wait()
assert.match(screen, /17 91/)

assert.equal(await sh('curl -fsS https://a.example.com'), 'hello from a.example.com\n')
await assert.rejects(sh('curl -fsS https://b.example.com'), CommandExitError)

const again = await Sandbox.connect(sandbox.sandboxId)
assert.equal(await again.files.read('site/page'), 'served')
const other = await Sandbox.create()
await other.kill()
assert.deepEqual([await sandbox.isRunning(), await other.isRunning()], [true, false])
