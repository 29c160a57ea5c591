// Calls, objects, maps, strings and sorting, most of it in code that the JIT compiles.

const tree = (depth) => (depth ? { left: tree(depth - 1), right: tree(depth - 1) } : null);
const size = (node) => (node ? 1 + size(node.left) + size(node.right) : 0);

for (let round = 0; round < 250; round++) {
  const counts = new Map();
  for (let i = 0; i < 50000; i++) {
    const word = "word" + ((i * 7919) % 5003);
    counts.set(word, (counts.get(word) ?? 0) + i);
  }
  const sorted = [...counts.values()].sort((a, b) => a - b);
  console.log(size(tree(16)), sorted[0]);
}
