// Print a project's functions and calls as JSON lines, as the TypeScript compiler sees them.
//     NODE_PATH=MODULES node typescript.js PROJECT TSCONFIG...
const path = require("path");
const ts = require("typescript");

const [root, ...configs] = process.argv.slice(2);
const seen = new Set();

function place(node) {
  const file = node.getSourceFile();
  return [path.relative(root, file.fileName), file.getLineAndCharacterOfPosition(node.getStart()).line + 1];
}

function isFunction(node) {
  if (ts.isFunctionDeclaration(node) || ts.isMethodDeclaration(node)) return Boolean(node.body);
  const holds = ts.isVariableDeclaration(node) || ts.isPropertyDeclaration(node);
  return ts.isMethodSignature(node) || (holds && node.initializer && ts.isFunctionLike(node.initializer));
}

function calledName(node) {
  let callee = ts.isCallExpression(node) ? node.expression : ts.isJsxOpeningLikeElement(node) ? node.tagName : node.tag;
  if (["call", "apply"].includes(callee?.name?.text)) callee = callee.expression; // `f.call(...)` calls f.
  if (callee && ts.isPropertyAccessExpression(callee)) return callee.name;
  return callee && ts.isIdentifier(callee) ? callee : undefined;
}

function declarations(checker, call, name) {
  let symbol = checker.getSymbolAtLocation(name);
  if (symbol && symbol.flags & ts.SymbolFlags.Alias) symbol = checker.getAliasedSymbol(symbol);
  if (symbol?.declarations?.every(ts.isParameter)) return [["no function", 0]];
  const names = (symbol?.declarations ?? []).map((each) => each.name);
  // A function that was destructured or passed in an object is still the one called, if it kept its name.
  const signature = checker.getResolvedSignature(call)?.declaration;
  const own = signature && ts.getNameOfDeclaration(signature);
  if (own?.text === name.text) names.push(own);
  return names.filter(Boolean).map(place);
}

for (const config of configs) {
  const host = { ...ts.sys, onUnRecoverableConfigFileDiagnostic() {} };
  const { fileNames, options } = ts.getParsedCommandLineOfConfigFile(path.resolve(root, config), {}, host);
  options.jsx ??= ts.JsxEmit.Preserve; // Without it, the compiler follows no import into a .tsx file.
  const program = ts.createProgram(fileNames, options);
  const checker = program.getTypeChecker();
  for (const name of fileNames.filter((each) => !seen.has(each) && program.getSourceFile(each))) {
    seen.add(name);
    console.log(JSON.stringify({ file: path.relative(root, name) }));
    (function visit(node) {
      if (isFunction(node) && node.name?.text) {
        console.log(JSON.stringify({ function: node.name.text.replace("#", ""), at: place(node.name) }));
      }
      const called = calledName(node);
      if (called) console.log(JSON.stringify({ call: called.text, at: place(called), of: declarations(checker, node, called) }));
      ts.forEachChild(node, visit);
    })(program.getSourceFile(name));
  }
}
