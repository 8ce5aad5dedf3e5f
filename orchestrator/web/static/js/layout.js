// Places boxes from left to right. dagre routes edges well but takes seconds on a large graph, which gets plain layers.

const RANK_GAP = 56;
const BOX_GAP = 14;
const DAGRE_MOST = { boxes: 120, routePoints: 500 };

/**
 * Gives each box ({width, height}) its `x` and `y`, and each link ({from, to, labelWidth}) its `bends`.
 * Returns the size of the whole.
 */
export function arrange(boxes, links) {
  const ranks = rank(boxes, links);
  const routePoints = links.reduce((sum, { from, to }) => sum + Math.abs(ranks.get(to) - ranks.get(from)), 0);
  const isSmall = boxes.length <= DAGRE_MOST.boxes && routePoints <= DAGRE_MOST.routePoints;
  return isSmall && links.length ? withDagre(boxes, links) : inLayers(boxes, links, ranks);
}

/** By longest path. Groups can depend on each other both ways, and then the earlier one goes first. */
function rank(boxes, links) {
  const outgoing = Map.groupBy(links, (link) => link.from);
  const awaited = new Map(boxes.map((box) => [box, 0]));
  const ranks = new Map(awaited);
  for (const { to } of links) awaited.set(to, awaited.get(to) + 1);
  const ready = boxes.filter((box) => !awaited.get(box));
  while (awaited.size) {
    const box = ready.pop() ?? awaited.keys().next().value;
    awaited.delete(box);
    for (const { to } of (outgoing.get(box) ?? []).filter((link) => awaited.has(link.to))) {
      ranks.set(to, Math.max(ranks.get(to), ranks.get(box) + 1));
      awaited.set(to, awaited.get(to) - 1);
      if (!awaited.get(to)) ready.push(to);
    }
  }
  return ranks;
}

function withDagre(boxes, links) {
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", ranksep: RANK_GAP, nodesep: BOX_GAP, edgesep: 10 });
  const names = new Map(boxes.map((box, at) => [box, `box${at}`]));
  for (const [{ width, height }, name] of names) graph.setNode(name, { width, height });
  for (const { from, to, labelWidth } of links) {
    graph.setEdge(names.get(from), names.get(to), labelWidth ? { width: labelWidth, height: 18, labelpos: "c" } : {});
  }
  dagre.layout(graph);
  for (const [box, name] of names) {
    const centre = graph.node(name);
    Object.assign(box, { x: centre.x - box.width / 2, y: centre.y - box.height / 2 });
  }
  for (const link of links) {
    const inner = graph.edge(names.get(link.from), names.get(link.to)).points.slice(1, -1);
    link.bends = inner.length > 1 || link.labelWidth ? inner : [];
  }
  return { width: graph.graph().width, height: graph.graph().height };
}

function inLayers(boxes, links, ranks) {
  const layers = Object.values(Object.groupBy(boxes, (box) => ranks.get(box)));
  const incoming = Map.groupBy(links, (link) => link.to);
  const heightOf = (layer) => layer.reduce((sum, box) => sum + box.height + BOX_GAP, -BOX_GAP);
  const height = layers.reduce((most, layer) => Math.max(most, heightOf(layer)), 0);
  const gap = RANK_GAP + links.reduce((most, link) => Math.max(most, link.labelWidth), 0);
  let x = 0;
  for (const layer of layers) {
    const wished = new Map(layer.map((box) => [box, meanHeight(incoming.get(box)) ?? 0]));
    let y = (height - heightOf(layer)) / 2;
    for (const box of layer.sort((one, other) => wished.get(one) - wished.get(other))) {
      Object.assign(box, { x, y });
      y += box.height + BOX_GAP;
    }
    x += gap + layer.reduce((most, box) => Math.max(most, box.width), 0);
  }
  for (const link of links) link.bends = [];
  return { width: Math.max(0, x - gap), height };
}

const meanHeight = (links) => links && links.reduce((sum, { from }) => sum + (from.y ?? 0), 0) / links.length;
