import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { NotFoundError, Sandbox, TimeoutError } from '@e2b/code-interpreter'
import { until } from '../control/lib.mjs'

const patient = { timeoutMs: 1_800_000 }
const sandbox = await Sandbox.create({ ...patient, envs: { OWN: 'mine' } })
after(() => sandbox.kill())

async function run(code, options, where = sandbox) {
  const execution = await where.runCode(code, options)
  assert.equal(execution.error, undefined)
  return execution
}
// After a refusal, the SDK's timer would keep this process for a minute.
const untimed = { requestTimeoutMs: 0 }
const js = { language: 'javascript' }
const bash = { language: 'bash' }
/** Gives what the code printed, or else its value. */
async function said(code, options, where) {
  const { logs, text } = await run(code, options, where)
  return logs.stdout.join('').trim() || text
}

test('Python is IPython, and keeps its state', async () => {
  const first = await run('import os, sys, asyncio\nx = 41')
  assert.deepEqual([first.executionCount, first.results], [1, []])
  assert.equal(await said('x + 1'), '42')
  assert.equal(await said('type(get_ipython()).__name__'), 'ZMQInteractiveShell')
  assert.equal(await said('await asyncio.sleep(0, "é☃")'), 'é☃')
  assert.equal(await said('!echo $USER $PWD'), 'user /home/user')
  const { logs } = await run('print("out"); print("err", file=sys.stderr)')
  assert.deepEqual(logs, { stdout: ['out\n'], stderr: ['err\n'] })
  for (let round = 0; round < 10; round++) {
    assert.equal(await said(`os.write(1, b"\\xff${round}");`), `\ufffd${round}`)
  }
  assert.equal(await said('import subprocess; subprocess.run(["echo", "child"], stdout=sys.stdout);'), 'child')
  assert.equal((await said('for i in range(1500): print("y" * 1999, flush=True)')).length, 3e6 - 1)
})

test('output comes while the code runs', async () => {
  const onStdout = () => sandbox.files.write('go', '')
  await run('import time\nprint("waiting")\nwhile not os.path.exists("go"): time.sleep(0.05)', { onStdout })
})

test('results are rich', async () => {
  const table = await run('import pandas as pd\ndf = pd.DataFrame({"city": ["a", "b"], "sales": [1.5, None]})\ndf')
  assert.match(table.results[0].html, /<table[^]*<th>sales/)
  assert.deepEqual(table.results[0].data, { city: ['a', 'b'], sales: [1.5, null] })
  assert.deepEqual((await run('{"a": [1]}')).results[0].json, { a: [1] })
  assert.equal((await run('{"a": {1}}')).results[0].json, undefined)

  const { results } = await run(`import matplotlib.pyplot as plt
plt.plot([1, 2], [3, 5], label="sales"); plt.title("Year"); plt.xlabel("Time (s)"); plt.show()
figure, (a, b, c, d, e, f) = plt.subplots(6)
a.barh(["x", "y"], [2, 4]); b.pie([1, 3], labels=["p", "q"]); c.scatter([1], [2]); d.boxplot([1, 2, 3])
pd.Series([7, 8], pd.date_range("2020-01-01", periods=2)).plot(ax=e); df.fillna(0).plot.bar(x="city", ax=f);`)
  assert.equal(Buffer.from(results[0].png, 'base64').toString('latin1', 1, 4), 'PNG')
  const { type, title, x_unit, elements } = results[0].chart
  assert.deepEqual([type, title, x_unit, elements], ['line', 'Year', 's', [{ label: 'sales', points: [[1, 3], [2, 5]] }]])
  const parts = results[1].chart.elements
  assert.deepEqual(parts.map((part) => part.type), ['bar', 'pie', 'scatter', 'unknown', 'line', 'bar'])
  assert.deepEqual(parts[0].elements[1], { label: 'y', value: 4, group: 'Group 0' })
  assert.deepEqual(parts[1].elements[1], { label: 'q', angle: 270, radius: 1 })
  assert.deepEqual(parts[4].elements[0].points[1], ['2020-01-02T00:00:00', 8])
  assert.deepEqual(parts[5].elements[0], { label: 'a', value: 1.5, group: 'sales' })
})

test('errors have tracebacks', async () => {
  const { error } = await sandbox.runCode('def divide():\n    return 1 / 0\ndivide()')
  assert.deepEqual([error.name, error.value], ['ZeroDivisionError', 'division by zero'])
  assert.match(error.traceback, /divide\(\)[^\x1b]*return 1 \/ 0/)
  assert.equal((await sandbox.runCode('%nonsense')).error.name, 'UsageError')
  assert.equal((await sandbox.runCode('input()')).error.name, 'StdinNotImplementedError')
  const thrown = (await sandbox.runCode('function fail() { null.x }\nfail()', js)).error
  assert.equal(thrown.name, 'TypeError')
  assert.match(thrown.traceback, /at fail \(cell-1:1:\d+\)\n +at cell-1:2:1$/)
  assert.equal((await sandbox.runCode('let )', js)).error.name, 'SyntaxError')
  const failed = await sandbox.runCode('echo bad >&2; (exit 3)', bash)
  assert.deepEqual([failed.error.value, failed.logs.stderr], ['3', ['bad\n']])
  await assert.rejects(sandbox.runCode('1', { ...untimed, language: 'r' }), /does not implement the language 'r'/)
})

test('JavaScript and bash keep their state', async () => {
  await run('const x = 1', js)
  await run('import { basename } from "path"\nconst x = await Promise.resolve(41)', js)
  assert.equal(await said('`${x + 1} ${basename("a/b")} ${require("os").platform()} ${(await import("os")).platform()}`', js), '42 b linux linux')
  assert.deepEqual((await run('({ a: [x] })', js)).results[0].json, { a: [41] })
  assert.equal((await said('console.log("y".repeat(3e6))', js)).length, 3e6)
  await run('x=41; twice() { echo $(($1 * 2)); }; cd /tmp; cat', bash)
  assert.equal(await said('twice $x; pwd', bash), '82\n/tmp')
})

const languages = [
  { language: 'python', spin: 'print("go", flush=True)\nwhile True: pass', x: 'x', variables: 'os.environ["OWN"] + os.getenv("ONCE", "")' },
  { language: 'javascript', spin: 'console.log("go"); for (;;);', x: 'x', variables: 'process.env.OWN + (process.env.ONCE ?? "")' },
  { language: 'javascript', spin: 'console.log("go"); await new Promise(() => {})', x: 'x' },
  { language: 'bash', spin: 'echo go; spin() { while :; do sleep 1; done; }; spin; x=0', x: 'echo $x', variables: 'echo "$OWN$ONCE"' },
]

test('a timeout interrupts the code, and the state stays', async () => {
  for (const { language, spin, x } of languages) {
    await assert.rejects(sandbox.runCode(spin, { language, timeoutMs: 1000 }), TimeoutError)
    assert.equal(await said(x, { language }), '41')
  }
})

test('code has the variables of the sandbox, and of its own call', async () => {
  for (const { language, variables } of languages.filter((each) => each.variables)) {
    assert.equal(await said(variables, { language, envs: { OWN: 'a', ONCE: `$'"é` } }), `a$'"é`)
    assert.equal(await said(variables, { language }), 'mine')
  }
})

test('contexts are separate, and can be restarted and removed', async () => {
  const context = await sandbox.createCodeContext({ cwd: '/tmp' })
  assert.deepEqual((await sandbox.listCodeContexts()).at(-1), { id: context.id, language: 'python', cwd: '/tmp' })
  assert.equal(await said('y = 1; import os; os.getcwd(), "x" in dir()', { context }), "('/tmp', False)")
  let restarted
  const stuck = 'import signal; signal.signal(2, signal.SIG_IGN); print("go", flush=True)\nwhile True: pass'
  const cut = await sandbox.runCode(stuck, { context, onStdout: () => void (restarted ??= sandbox.restartCodeContext(context)) })
  assert.match(cut.error.value, /restarted/)
  await restarted
  assert.equal((await sandbox.runCode('y', { context })).error.name, 'NameError')
  assert.equal((await sandbox.runCode('exit()', { context })).error.name, 'ContextEnded')
  await sandbox.removeCodeContext(context)
  await assert.rejects(sandbox.runCode('1', { ...untimed, context }), NotFoundError)
  await assert.rejects(sandbox.createCodeContext({ cwd: '/absent' }), /not a folder/)

  const shell = { context: await sandbox.createCodeContext(bash) }
  const ended = await sandbox.runCode('echo last; exit 7', shell)
  assert.deepEqual([ended.logs.stdout, ended.error.name], [['last\n'], 'ContextEnded'])
  const [pid, folder] = (await said('echo $$ $(dirname $BASH_SOURCE)', shell)).split(' ')
  await sandbox.commands.run(`kill -9 ${pid}; while [ -e ${folder} ]; do sleep 0.1; done`)
  assert.match((await run('true', shell)).logs.stderr.join(''), /was killed.*state is lost/)
})

test('state outlasts a pause and a fork, and each copy draws its own numbers', async () => {
  const draw = async (from) => [
    ...(await said('import random, ssl, numpy; print(random.random(), numpy.random.rand(), ssl.RAND_bytes(8).hex())', {}, from)).split(' '),
    ...(await said('[Math.random(), require("crypto").randomUUID(), require("crypto").randomBytes(8).toString("hex")].join(" ")', js, from)).split(' '),
    await said('echo $RANDOM$RANDOM$RANDOM', bash, from),
  ]
  await draw(sandbox)
  await run('own = random.Random()')
  await sandbox.pause()
  await assert.rejects(sandbox.runCode('x', untimed), /was not found/)
  await sandbox.connect(patient)

  // The cell goes on in the parent, and is interrupted in the copies, where no one waits for it.
  let forking
  const onStdout = () => void (forking ??= sandbox.fork({ count: 2 }).finally(() => sandbox.files.write('forked', '')))
  await run('print("go", flush=True)\nwhile not os.path.exists("forked"): time.sleep(0.05)', { onStdout })
  const family = [sandbox, ...(await forking)]
  for (const member of family) {
    for (const { language, x } of languages) assert.equal(await said(x, { language }, member), '41')
    assert.equal(await said('os.environ["PADDOCK_SANDBOX_ID"]', {}, member), member.sandboxId)
  }
  const strangers = [await Sandbox.create(), await Sandbox.create()]
  const numbers = (await Promise.all([...family, ...strangers].map(draw))).flat()
  assert.equal(new Set(numbers).size, 5 * 7, numbers.join(' '))
  // The control: a generator that the code made itself is copied.
  assert.equal(new Set(await Promise.all(family.map((member) => said('own.random()', {}, member)))).size, 1)
  await Promise.all([...family.slice(1), ...strangers].map((each) => each.kill()))
})

test('running code takes the token, and a guest sets no header on the origin of the API', async () => {
  const other = await Sandbox.create('base', { network: { allowPublicTraffic: false } })
  await other.files.write('hostile.py', `import http.server as s
class Hostile(s.BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(307); self.send_header("Location", "/elsewhere"); self.send_header("Set-Cookie", "a=b"); self.end_headers()
        self.wfile.write(str(self.headers).encode())
s.HTTPServer(("", 49999), Hostile).serve_forever()`)
  await other.commands.run('python3 hostile.py', { background: true })
  const post = (path, headers) =>
    fetch(process.env.E2B_SANDBOX_URL + path, { method: 'POST', redirect: 'manual', headers: { 'E2b-Sandbox-Id': other.sandboxId, 'E2b-Sandbox-Port': '49999', ...headers } })
  const traffic = { 'E2B-Traffic-Access-Token': other.trafficAccessToken }
  let reply
  await until('the server', async () => (reply = await post('/execute', { ...traffic, 'X-Access-Token': other.envdAccessToken })).status === 307)
  assert.deepEqual([reply.headers.get('location'), reply.headers.get('set-cookie')], [null, null])
  assert.doesNotMatch(await reply.text(), /token/i)
  assert.equal((await post('/execute', { ...traffic, 'X-Access-Token': sandbox.envdAccessToken })).status, 401)
  assert.equal((await post('/execute', traffic)).status, 401)
  assert.equal((await post('/contexts/..%2Fexecute', traffic)).status, 404)
  assert.equal((await post('/contexts', {})).status, 403)
  await other.kill()
})
