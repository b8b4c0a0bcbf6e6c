// A cell is no module, so its imports become calls.
'use strict'

/**
 * The parts of a syntax tree's node that are used here.
 * @typedef {{type: string, start: number, end: number, name: string, raw: string, source: Node, local: Node, imported: Node, specifiers: Node[]}} Node
 */

const IMPORT = '__paddockImport'
const ACORN = '/usr/share/nodejs/acorn'

/** @param {Node} node */
function declaration({ source, specifiers }) {
  const loaded = `await ${IMPORT}(${source.raw})`
  const bindings = specifiers.map(({ type, local, imported }) => {
    if (type === 'ImportNamespaceSpecifier') return `${local.name} = ${loaded}`
    return `{ ${imported ? (imported.name ?? imported.raw) : 'default'}: ${local.name} } = ${loaded}`
  })
  return `const ${bindings.join(', ') || `{} = ${loaded}`};`
}

/**
 * @param {unknown} part
 * @returns {Generator<Node>}
 */
function* importsIn(part) {
  if (typeof part !== 'object' || part === null) return
  const node = /** @type {Node} */ (part)
  if (node.type === 'ImportDeclaration' || node.type === 'ImportExpression') yield node
  for (const child of Object.values(part)) yield* importsIn(child)
}

/**
 * Keeps each line where it was. Code that cannot be parsed is left for the engine to complain of.
 * @param {string} code
 */
function rewriteImports(code) {
  if (!code.includes('import')) return code
  let tree
  try {
    tree = require(ACORN).parse(code, { ecmaVersion: 'latest', allowImportExportEverywhere: true, allowAwaitOutsideFunction: true })
  } catch {
    return code
  }
  for (const node of [...importsIn(tree)].sort((a, b) => b.start - a.start)) {
    const isCall = node.type === 'ImportExpression'
    const end = isCall ? node.start + 'import'.length : node.end
    const newlines = code.slice(node.start, end).replace(/[^\n]/g, '')
    code = code.slice(0, node.start) + (isCall ? IMPORT : declaration(node)) + newlines + code.slice(end)
  }
  return code
}

module.exports = { IMPORT, rewriteImports }
