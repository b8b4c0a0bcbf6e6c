// Runs JavaScript cells as a browser's console does: with await at the top, and names that may be declared again.
// Requests come on descriptor 3, and each gets one line on the descriptor that is the argument.
'use strict'
const fs = require('node:fs')
const inspector = require('node:inspector')
const Module = require('node:module')
const net = require('node:net')
const readline = require('node:readline')
const util = require('node:util')
const vm = require('node:vm')
const { IMPORT, rewriteImports } = require('./imports.cjs')
const { reseed } = require('./random.cjs')

/** @typedef {{serial: number, code?: string, name?: string, changes?: Record<string, string | null>, reseed?: boolean}} Request */

const MAX_JSON_BYTES = 1 << 20
const reports = Number(process.argv[2])
const session = new inspector.Session()
/** @type {(error: Error) => void} */
let abandon = () => {}

/** Gives cells `require` and `import`, which look from the context's folder. */
function provideModules() {
  const file = `${process.cwd()}/cell.js`
  const loader = /** @type {Module & {_compile(code: string, file: string): void}} */ (new Module(file))
  loader._compile('module.exports = (name, options) => import(name, options)', file)
  Object.assign(globalThis, { require: Module.createRequire(file) })
  if (!('crypto' in globalThis)) Object.assign(globalThis, { crypto: require('node:crypto').webcrypto }) // as in newer Nodes
  Object.defineProperty(globalThis, IMPORT, { value: loader.exports })
}

/**
 * Returns the value that the inspector only describes.
 * @param {inspector.Runtime.RemoteObject} remote
 * @returns {unknown}
 */
function fetchValue({ objectId, unserializableValue, value }) {
  if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value
  const key = Symbol.for('paddock.value')
  const functionDeclaration = `function () { 'use strict'; globalThis[Symbol.for('paddock.value')] = this }`
  session.post('Runtime.callFunctionOn', { objectId, functionDeclaration })
  const found = Reflect.get(globalThis, key)
  Reflect.deleteProperty(globalThis, key)
  session.post('Runtime.releaseObjectGroup', { objectGroup: 'cell' })
  return found
}

/**
 * @param {string} code
 * @param {string} name
 * @returns {Promise<unknown>}
 */
function evaluate(code, name) {
  const request = { expression: `${rewriteImports(code)}\n//# sourceURL=${name}`, replMode: true, awaitPromise: true, objectGroup: 'cell' }
  return new Promise((resolve, reject) => {
    abandon = reject
    const post = () =>
      session.post('Runtime.evaluate', request, (error, answered) => {
        const reply = /** @type {inspector.Runtime.EvaluateReturnType} */ (answered)
        if (error) reject(error)
        else if (reply.exceptionDetails) reject(fetchValue(reply.exceptionDetails.exception ?? reply.result))
        else Promise.resolve(fetchValue(reply.result)).then(resolve, reject)
      })
    // Only under a script of vm's can a signal end a loop.
    Object.defineProperty(globalThis, '__paddockPost', { value: post, configurable: true })
    vm.runInThisContext('__paddockPost()', { breakOnSigint: true, filename: __filename })
  })
}

/** @param {unknown} value */
function asJSON(value) {
  if (!Array.isArray(value) && value?.constructor !== Object) return undefined
  try {
    const text = JSON.stringify(value)
    return text.length <= MAX_JSON_BYTES ? JSON.parse(text) : undefined
  } catch {
    return undefined // it has a cycle, or a BigInt
  }
}

/** @param {unknown} value */
function describeResult(value) {
  if (value === undefined) return undefined
  return { type: 'result', is_main_result: true, text: typeof value === 'string' ? value : util.inspect(value), json: asJSON(value) }
}

/** @param {unknown} thrown */
function describeError(thrown) {
  if (!(thrown instanceof Error)) return { type: 'error', name: 'Error', value: util.format(thrown), traceback: `Uncaught ${util.inspect(thrown)}` }
  const lines = String(thrown.stack).split('\n')
  const own = lines.findIndex((line) => /^ +at /.test(line) && (line.includes('node:inspector') || line.includes(__dirname)))
  return { type: 'error', name: String(thrown.name), value: String(thrown.message), traceback: lines.slice(0, own < 0 ? undefined : own).join('\n') }
}

/** @param {Request} request */
async function answer(request) {
  if (request.code !== undefined) return evaluate(request.code, String(request.name)).then(describeResult).catch(describeError)
  for (const [name, value] of Object.entries(request.changes ?? {})) {
    if (value === null) delete process.env[name]
    else process.env[name] = value
  }
  if (request.reseed) reseed()
  return undefined
}

/** @param {NodeJS.WriteStream} stream */
const flushed = (stream) => new Promise((resolve) => stream.write('', resolve))

async function serve() {
  session.connect()
  provideModules()
  process.on('SIGINT', () => abandon(new Error('interrupted')))
  process.on('uncaughtException', (error) => console.error('Uncaught', error))
  const requests = new net.Socket({ fd: 3, writable: false })
  for await (const line of readline.createInterface({ input: requests })) {
    /** @type {Request} */
    const request = JSON.parse(line)
    const event = await answer(request)
    await Promise.all([flushed(process.stdout), flushed(process.stderr)])
    fs.writeFileSync(reports, `${JSON.stringify({ serial: request.serial, event })}\n`)
  }
}

void serve()
