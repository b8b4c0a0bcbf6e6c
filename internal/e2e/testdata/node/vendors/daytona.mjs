import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { get } from 'node:http'
import { Daytona, DaytonaNotFoundError, Image } from '@daytonaio/sdk'
import { collect, inTurn, probe, until } from './lib.mjs'

const [addressOfB] = process.argv.slice(2)
const daytona = new Daytona()
const sandbox = await daytona.create({ name: 'first', envVars: { KEPT: 'kept' }, labels: { job: 'one' } })
const { fs, process: run } = sandbox
const output = async (line, box = sandbox) => (await box.process.executeCommand(line)).result
const names = async (query) => (await collect(daytona.list(query))).map((box) => box.name)

/** Node does not take names under localhost for loopback. */
function visit(link, headers = {}) {
  const { host, port } = new URL(link.url)
  return new Promise((resolve, reject) => {
    get({ host: '127.0.0.1', port, headers: { host, ...headers } }, (reply) => resolve(reply.resume().statusCode)).on('error', reject)
  })
}

await inTurn({
  async commands() {
    const failed = await run.executeCommand('echo $KEPT $A $PWD; echo é >&2; exit 3', '/tmp', { A: "it's" })
    assert.deepEqual([failed.exitCode, failed.result.split('\n').toSorted()], [3, ['', "kept it's /tmp", 'é']])
    assert.equal(await output('pwd'), `${await sandbox.getWorkDir()}\n`)
    assert.equal(await sandbox.getUserHomeDir(), '/home/user')
    await assert.rejects(run.executeCommand('sleep 60', undefined, undefined, 1), /timeout of 1 s/)
    await assert.rejects(run.executeCommand('head -c 9000000 /dev/zero'), /longer than 8 MiB/)
    assert.equal((await run.codeRun('import sys, os\nprint(sys.argv[1], os.environ["B"])', { argv: ['a b'], env: { B: 'c' } })).result, 'a b c\n')
    assert.equal((await run.codeRun('1/0')).exitCode, 1)
  },

  async sessions() {
    const exec = (command, runAsync) => run.executeSessionCommand("a's", { command, runAsync })
    await run.createSession("a's")
    await assert.rejects(run.createSession("a's"), /already exists/)
    await exec('cd /tmp; X=1; f() { echo $X $PWD; }')
    assert.equal((await exec('echo "unclosed')).exitCode, 2)
    const second = await exec('f; echo bad >&2; false')
    assert.deepEqual([second.stdout, second.stderr, second.exitCode], ['1 /tmp\n', 'bad\n', 1])

    const { cmdId } = await exec('echo name?; read name; echo hi $name; echo é >&2', true)
    const heard = { stdout: '', stderr: '' }
    const following = run.getSessionCommandLogs("a's", cmdId, (text) => (heard.stdout += text), (text) => (heard.stderr += text))
    await until('the question', () => heard.stdout === 'name?\n')
    assert.equal((await run.getSessionCommand("a's", cmdId)).exitCode, undefined)
    await run.sendSessionCommandInput("a's", cmdId, 'you')
    await following
    assert.deepEqual(heard, { stdout: 'name?\nhi you\n', stderr: 'é\n' })
    assert.equal((await run.getSessionCommandLogs("a's", cmdId)).stdout, heard.stdout)
    assert.deepEqual((await run.listSessions()).map((s) => [s.sessionId, s.commands.map((c) => c.exitCode)]), [["a's", [0, 2, 1, 0]]])

    assert.equal((await exec('exit 7')).exitCode, 7)
    await assert.rejects(exec('true'), /has ended/)
    await run.createSession("a's")
    await exec('sleep 600', true)
    await run.deleteSession("a's")
    assert.equal(await output('pgrep -c sleep'), '0\n')
    await assert.rejects(run.getSession("a's"), DaytonaNotFoundError)
  },

  async files() {
    const bytes = randomBytes(600_000)
    await fs.createFolder('d', '750')
    await fs.uploadFiles([{ source: bytes, destination: 'd/é "1".bin' }, { source: Buffer.from('one\ntwo\n'), destination: 'd/sub/t.txt' }])
    assert.ok(bytes.equals(await fs.downloadFile('d/é "1".bin')))
    await assert.rejects(fs.downloadFile('missing'), DaytonaNotFoundError)
    assert.deepEqual((await fs.listFiles('d')).map((f) => [f.name, f.isDir, f.owner]), [['sub', true, 'user'], ['é "1".bin', false, 'user']])
    assert.equal((await fs.getFileDetails('d')).permissions, '0750')
    await fs.moveFiles('d/sub/t.txt', 'd/u.txt')
    await fs.replaceInFiles(['d/u.txt'], 'two', 'a.b')
    assert.deepEqual(await fs.findFiles('d', 'a.b'), [{ file: '/home/user/d/u.txt', line: 2, content: 'a.b' }])
    assert.deepEqual((await fs.searchFiles('d', '*.txt')).files, ['/home/user/d/u.txt'])
    await fs.setFilePermissions('d/u.txt', { owner: 'root', mode: '600' })
    assert.equal(await output('stat -c "%U %a" d/u.txt'), 'root 600\n')
    await assert.rejects(fs.deleteFile('d'), /recursive/)
    await fs.deleteFile('d', true)
    await assert.rejects(fs.getFileDetails('d'), DaytonaNotFoundError)
  },

  async 'preview links'() {
    await output('python3 -m http.server 8000 >/dev/null 2>&1 &')
    const link = await sandbox.getPreviewLink(8000)
    await until('the server', async () => (await visit(link, { 'x-daytona-preview-token': link.token })) === 200)
    assert.equal(await visit(link), 403)
    assert.equal(await visit(link, { 'x-daytona-preview-token': 'wrong' }), 403)
  },

  async network() {
    assert.equal(await output(probe), '')
    for (const [settings, reached] of [
      [{ networkBlockAll: false }, 'a b '],
      [{ domainAllowList: 'a.example.com, banned.example.com' }, 'a '],
      [{ networkBlockAll: true }, ''],
    ]) {
      await sandbox.updateNetworkSettings(settings)
      assert.equal(await output(probe), reached, JSON.stringify(settings))
    }
    const dial = `curl -sk -m 20 -o /dev/null -w '%{http_code}' https://${addressOfB}`
    assert.notEqual(await output(dial), '200')
    await sandbox.updateNetworkSettings({ networkAllowList: `${addressOfB}/32` })
    assert.equal(await output(dial), '200')
  },

  async 'stop, start and list'() {
    const other = await daytona.create({
      name: 'second', image: 'base', resources: { cpu: 1, memory: 1 }, language: 'javascript', ephemeral: true, public: true, domainAllowList: 'b.example.com',
    })
    assert.deepEqual([other.cpu, other.memory, await output(probe, other)], [1, 1, 'b '])
    assert.equal((await other.process.codeRun('console.log(6 * 7)')).result, '42\n')
    assert.equal(await visit(await other.getPreviewLink(8000)), 502)
    await assert.rejects(daytona.create({ name: 'first' }), /already/)
    assert.deepEqual(await names({ limit: 1 }), ['second', 'first'])
    await sandbox.setLabels({ job: 'two' })
    assert.deepEqual(await names({ labels: { job: 'two' } }), ['first'])

    await output('echo stays >note')
    await sandbox.stop()
    assert.deepEqual(await names({ states: ['stopped'] }), ['first'])
    await assert.rejects(output('true'), /is stopped/)
    await (await daytona.get('first')).start()
    assert.equal(await output('cat note; echo $KEPT; pgrep -c python'), 'stays\nkept\n0\n')
    await other.stop()
    assert.deepEqual(await names(), ['first'])
  },

  async refusals() {
    await assert.rejects(daytona.create({ volumes: [{ volumeId: 'v', mountPath: '/v' }] }), /not implement the option "volumes"/)
    await assert.rejects(daytona.create({ autoDeleteInterval: 5 }), /not implement an autoDeleteInterval/)
    await assert.rejects(daytona.create({ image: Image.base('base').runCommands('true') }), /not implement the building/)
    await assert.rejects(daytona.create({ networkAllowList: 'a.example.com' }), /takes CIDRs/)
    await assert.rejects(names({ minCpu: 1 }), /not implement the parameter "minCpu"/)
    await assert.rejects(sandbox.git.status('.'), /not implement GET .*git\/status/)
    await assert.rejects(sandbox.archive(), /not implement POST .*archive/)
  },
})
await daytona.delete(sandbox)
await assert.rejects(daytona.get(sandbox.id), DaytonaNotFoundError)

// The SDK's socket for events must not keep the program alive.
setTimeout(() => assert.fail(`the program does not end: ${process.getActiveResourcesInfo()}`), 60_000).unref()
