// Node's generators cannot be seeded again, so in a fork the usual ways to them lead to the kernel's instead.
'use strict'
const crypto = require('node:crypto')
const fs = require('node:fs')
const { syncBuiltinESMExports } = require('node:module')

const POOL_BYTES = 64 << 10
const pool = Buffer.alloc(POOL_BYTES)
let used = POOL_BYTES
let device = -1

/**
 * @template {NodeJS.ArrayBufferView} T
 * @param {T} view
 */
function fill(view) {
  for (let done = 0; done < view.byteLength; ) done += fs.readSync(device, view, done, view.byteLength - done, null)
  return view
}

function random() {
  if (used === POOL_BYTES) {
    fill(pool)
    used = 0
  }
  used += 8
  return ((pool.readUInt32LE(used - 8) >>> 11) * 2 ** 32 + pool.readUInt32LE(used - 4)) / 2 ** 53
}

function randomUUID() {
  const bytes = fill(Buffer.alloc(16))
  bytes[6] = (bytes[6] & 0x0f) | 0x40
  bytes[8] = (bytes[8] & 0x3f) | 0x80
  return bytes.toString('hex').replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
}

/**
 * @param {number} size
 * @param {(error: null, bytes: Buffer) => void} [callback]
 */
function randomBytes(size, callback) {
  const bytes = fill(Buffer.alloc(size))
  return callback ? process.nextTick(callback, null, bytes) : bytes
}

function reseed() {
  used = POOL_BYTES
  if (device >= 0) return
  device = fs.openSync('/dev/urandom', 'r')
  Math.random = random
  Object.assign(crypto, { randomBytes, randomUUID })
  Object.assign(crypto.webcrypto, { getRandomValues: fill, randomUUID })
  syncBuiltinESMExports()
}

module.exports = { reseed }
