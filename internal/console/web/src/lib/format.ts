import type { Row, Text } from './types'

const invisible = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu

function spellOut(character: string): string {
  const code = character.charCodeAt(0)
  return code < 0x100 ? `\\x${code.toString(16).padStart(2, '0')}` : `\\u${code.toString(16).padStart(4, '0')}`
}

/** Spells out all that could hide or reorder a line of text, as the command line does. */
export function plain(text: Text): string {
  if (typeof text === 'string') return text.replace(invisible, spellOut)
  return atob(text.base64).replace(/[^ -~]/g, spellOut)
}

/** Is `plain` for text that keeps its lines and tabs. */
export function plainBlock(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(invisible, (character) => ('\n\t'.includes(character) ? character : spellOut(character)))
}

export const nameOf = (sandbox: Row): string => plain(sandbox.name || sandbox.id)

export const count = (n: number, noun: string): string => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`

/** Gives a small number two digits that count, and a large one no fraction. */
export function figure(n: number): string {
  return n.toLocaleString('en', n < 10 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 })
}

export function bytes(n: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10))
  return `${figure(power ? n / 1024 ** power : Math.round(n))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`
}

export function duration(seconds: number): string {
  if (seconds < 90) return `${figure(seconds)} s`
  return seconds < 5400 ? `${figure(seconds / 60)} min` : `${figure(seconds / 3600)} h`
}

/** One short run costs far less than a cent. */
export function amount(n: number): string {
  return n.toLocaleString('en', n > 0 && n < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 })
}

export function age(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000)
  if (minutes < 1) return 'just now'
  if (minutes < 60) return `${minutes} min ago`
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / (24 * 60))} days ago`
}

const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' })
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short', hourCycle: 'h23' })

export const clock = (time: string): string => clockFormat.format(new Date(time))

export const dateAndTime = (time: string): string => dateFormat.format(new Date(time))
