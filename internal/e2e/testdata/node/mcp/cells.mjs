import assert from 'node:assert/strict'
import { overHTTP } from './lib.mjs'

const model = await overHTTP('?image=code-interpreter-v1')
const sandbox = await model.ok('create_sandbox')
const python = (code, more) => ({ sandbox, language: 'python', code, ...more })

assert.equal(await model.ok('run_code', python('x = 41; print("set")')), 'set\n')
await model.fails('run_code', python('while True: pass', { timeout_seconds: 1 }), /timed out/)
await model.fails('run_code', python('x / 0'), /ZeroDivisionError/)
assert.equal(await model.ok('run_code', python('x + 1')), '42\n')
const { content } = await model.call('run_code', python('import matplotlib.pyplot as plt; plt.plot([1, x]); plt.show()'))
assert.deepEqual(content.map((part) => part.mimeType ?? part.type), ['text', 'image/png'])
await model.ok('remove_sandbox', { sandbox })
