// Reads the names of steps, does each, and prints how many milliseconds it took.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { createInterface } from 'node:readline'
import { Sandbox as Interpreter } from '@e2b/code-interpreter'
import { Sandbox } from 'e2b'

const patient = { timeoutMs: 1_800_000, requestTimeoutMs: 600_000 }
const block = randomBytes(1_000_000)
let sandbox

async function create() {
  const made = await Sandbox.create(patient)
  await made.commands.run('true', patient)
  return made
}

async function copy(blocks) {
  let [sent, received] = [0, 0]
  await sandbox.files.write('big', new ReadableStream({ pull: (to) => (sent++ < blocks ? to.enqueue(block) : to.close()) }))
  for await (const chunk of await sandbox.files.read('big', { format: 'stream' })) received += chunk.length
  assert.equal(received, blocks * block.length)
  await sandbox.files.remove('big')
}

const steps = {
  create: async () => (sandbox = await create()),
  kill: () => sandbox.kill(),
  burst: (count) => Promise.all(Array.from({ length: count }, create)),
  copy,
  interpreter: async () => {
    sandbox = await Interpreter.create(patient)
    await steps.command()
    await steps.code()
  },
  command: () => sandbox.commands.run('true'),
  code: async () => assert.equal((await sandbox.runCode('1+1')).text, '2'),
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, count] = line.split(' ')
  const began = performance.now()
  await steps[name](Number(count))
  console.log(performance.now() - began)
}
