// Point clouds on deck.gl, in one or more panes that share a camera. viewer.py packs the data.
const MOVING_POINTS = 120000; // drawn while the camera moves
const HEADROOM = 2.2; // metres; a ceiling above this is cut away at first
const NONE = [150, 153, 160];
const RAMP = [[48, 52, 80], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const PALETTE = "4e9fe5 f28e2b 59c14f e15759 b07aff edc948 2fd0c5 ff7fc2 a9714b c5e86c 2b5fd9 ffd0a1 1b8a5a b3185f d7c4ff"
  .split(" ").map((hex) => [0, 2, 4].map((at) => parseInt(hex.slice(at, at + 2), 16)));
const TYPES = { uint8: Uint8Array, int8: Int8Array, uint16: Uint16Array, int16: Int16Array, int32: Int32Array };

async function unpack(text) {
  const packed = await fetch(`data:application/gzip;base64,${text}`);
  return new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

document.head.append(element("script", { text: new TextDecoder().decode(await unpack(document.getElementById("deck-gl").text)) }));

// deck.gl's own point cloud layer draws a triangle for each point, which is several times as slow.
class Points extends deck.Layer {
  static layerName = "Points";

  initializeState() {
    const { device } = this.context, { xyz, spacing } = this.props.scene, count = xyz.length / 3;
    const attributes = { position: device.createBuffer({ data: xyz }), colour: device.createBuffer({ byteLength: 4 * count }) };
    const models = [Math.min(count, MOVING_POINTS), count].map((drawn) => new luma.Model(device, {
      ...this.getShaders({
        modules: [deck.project32],
        vs: `#version 300 es
          in vec3 position; in vec4 colour; out vec3 tint;
          void main() {
            gl_Position = colour.a > 0. ? project_position_to_clipspace(position, vec3(0), vec3(0)) : vec4(2, 2, 2, 1);
            float pixels = project_size_to_pixel(${(1.5 * spacing * Math.sqrt(count / drawn)).toExponential()});
            gl_PointSize = clamp(pixels * project.focalDistance / gl_Position.w, 1.5, 24.) * project.devicePixelRatio;
            tint = colour.rgb;
          }`,
        fs: `#version 300 es
          precision mediump float; in vec3 tint; out vec4 result;
          void main() { result = vec4(tint, 1); }`,
      }),
      topology: "point-list",
      vertexCount: drawn,
      bufferLayout: [{ name: "position", format: "float32x3" }, { name: "colour", format: "unorm8x4" }],
      attributes,
    }));
    this.setState({ models, attributes });
  }

  updateState({ props, oldProps }) {
    if (props.colours !== oldProps.colours) this.state.attributes.colour.write(props.colours);
  }

  draw() {
    const model = this.state.models[this.props.moving ? 0 : 1];
    model.draw(this.context.renderPass);
    this.props.report(model.vertexCount);
  }
}

async function openScene(packed) {
  const arrays = await Promise.all(packed.arrays.map(async ({ type, data }) => new TYPES[type](await unpack(data))));
  const steps = arrays[packed.xyz], xyz = new Float32Array(steps.length);
  for (let at = 0; at < steps.length; at++) xyz[at] = packed.corner[at % 3] + steps[at] * packed.step[at % 3];
  const layers = packed.layers.map((layer) => {
    const values = arrays[layer.values], through = arrays[layer.through];
    return { ...layer, values: through ? Uint8Array.from(through, (row) => values[row]) : values, hidden: new Set() };
  });
  return { ...packed, xyz, layers };
}

function colourOf(layer, value) {
  if (layer.kind === "ramp") {
    const place = (value / 255.01) * (RAMP.length - 1), below = Math.floor(place);
    return RAMP[below].map((part, channel) => part + (RAMP[below + 1][channel] - part) * (place - below));
  }
  if (value < 0) return NONE;
  const lap = Math.floor(value / PALETTE.length) % 3;
  return PALETTE[value % PALETTE.length].map((part) => [part, part * 0.62, 110 + part * 0.57][lap]);
}

// The scan's own brightness shows through, or an object would be one flat patch.
function paint(scene, layer, ceiling) {
  const rgb = scene.layers[0].values, colours = new Uint8ClampedArray((rgb.length / 3) * 4), table = [];
  for (let point = 0; point < colours.length / 4; point++) {
    const value = layer.kind === "colour" ? 0 : layer.values[point];
    const entry = (table[value + 1] ??= [...colourOf(layer, value), !layer.hidden.has(value)]);
    const light = 0.68 + (rgb[3 * point] + rgb[3 * point + 1] + rgb[3 * point + 2]) / 1600;
    for (let channel = 0; channel < 3; channel++) {
      colours[4 * point + channel] = layer.kind === "colour" ? rgb[3 * point + channel] : entry[channel] * light;
    }
    colours[4 * point + 3] = entry[3] && scene.xyz[3 * point + 2] <= ceiling ? 255 : 0;
  }
  return new Uint8Array(colours.buffer);
}

function legendOf(layer, repaint) {
  const css = (colour) => `rgb(${colour.join(" ")})`;
  if (layer.kind === "colour") return [];
  if (layer.kind === "ramp") {
    return [layer.names[0], element("i", { style: `width: 10em; background: linear-gradient(90deg, ${RAMP.map(css)})` }), layer.names[1]];
  }
  return [...new Set(layer.values)].sort((a, b) => (a >>> 0) - (b >>> 0)).map((value) => {
    const swatch = element("i", { style: `background: ${css(colourOf(layer, value))}` });
    const onclick = () => {
      layer.hidden.delete(value) || layer.hidden.add(value);
      repaint();
    };
    return element("button", { ariaPressed: !layer.hidden.has(value), onclick }, swatch, layer.names.at(value));
  });
}

// The nearest point that is drawn within a few pixels of a click.
function pick(scene, colours, { x, y, viewport }) {
  const m = viewport.pixelProjectionMatrix, xyz = scene.xyz;
  let found = -1, nearest = Infinity;
  for (let point = 0; point < xyz.length / 3; point++) {
    const row = (k) => m[k] * xyz[3 * point] + m[k + 4] * xyz[3 * point + 1] + m[k + 8] * xyz[3 * point + 2] + m[k + 12];
    const depth = row(3);
    if (depth > 0 && depth < nearest && colours[4 * point + 3] && Math.hypot(row(0) / depth - x, row(1) / depth - y) < 5) {
      [found, nearest] = [point, depth];
    }
  }
  return found;
}

class Viewer {
  constructor(root, scenes) {
    [this.root, this.cut] = [root, root.querySelector(".cut")];
    this.panes = [...root.querySelectorAll(".pane")].map((node) => this.openPane(node));
    this.cut.oninput = () => this.repaint();
    root.querySelector(".scene").onchange = ({ target }) => this.show(scenes[target.selectedIndex]);
    for (const row of document.querySelectorAll("[data-object]")) row.onclick = () => this.focus(row.dataset.object - 1);
  }

  openPane(node) {
    const pane = { node, choice: node.querySelector(".layer") };
    pane.choice.onchange = () => this.repaint();
    pane.deck = new deck.Deck({
      parent: node.querySelector(".stage"),
      views: new deck.OrbitView({ orbitAxis: "Z", fovy: 45, near: 0.01 }),
      controller: true,
      viewState: { target: [0, 0, 0], zoom: 0 },
      onViewStateChange: ({ viewState }) => this.move(viewState),
      onClick: (click) => click.viewport && this.describe(pick(this.scene, pane.colours, click)),
    });
    return pane;
  }

  async show(packed) {
    const { low, high, layers } = (this.scene = await openScene(packed));
    this.cut.value = high[2] - low[2] > HEADROOM + 0.1 ? 1 - Math.max(0.3, Math.min(0.8, high[2] - low[2] - HEADROOM)) / (high[2] - low[2]) : 1;
    for (const { node, choice } of this.panes) {
      const title = choice.value || node.dataset.first;
      choice.replaceChildren(...layers.map((layer) => new Option(layer.title, layer.title, false, layer.title === title)));
    }
    this.frame(low, high, { rotationX: 48, rotationOrbit: 20 });
    this.repaint();
  }

  frame(low, high, angles) {
    const stage = this.root.querySelector(".stage"), size = Math.hypot(...high.map((end, axis) => end - low[axis]));
    const zoom = Math.log2(Math.min(stage.clientWidth * 0.95, stage.clientHeight * 1.1) / Math.max(size, 1e-6));
    this.camera = { ...angles, zoom, target: high.map((end, axis) => (end + low[axis]) / 2) };
  }

  focus(object) {
    const { xyz, layers } = this.scene, index = layers.findIndex((layer) => layer.kind === "objects");
    const low = [Infinity, Infinity, Infinity], high = low.map((end) => -end);
    xyz.forEach((value, at) => {
      if (layers[index].values[(at / 3) | 0] !== object) return;
      [low[at % 3], high[at % 3]] = [Math.min(low[at % 3], value - 0.3), Math.max(high[at % 3], value + 0.3)];
    });
    if (low[0] === Infinity) return;
    this.frame(low, high, this.camera);
    this.panes[0].choice.selectedIndex = index;
    this.repaint();
    this.root.scrollIntoView();
  }

  describe(point) {
    const named = this.scene.layers.filter(({ kind }) => kind === "classes" || kind === "objects");
    const parts = point < 0 ? ["Nothing there"] : named.map((layer) => `${layer.title}: ${layer.names.at(layer.values[point])}`);
    this.root.querySelector(".picked").textContent = parts.join(" · ");
  }

  move(camera) {
    this.camera = camera;
    this.draw(true);
    clearTimeout(this.rest);
    this.rest = setTimeout(() => this.draw(false), 250);
  }

  repaint() {
    const { low, high, layers } = this.scene, share = this.cut.valueAsNumber;
    for (const pane of this.panes) {
      const layer = layers[pane.choice.selectedIndex];
      pane.colours = paint(this.scene, layer, share < 1 ? low[2] + share * (high[2] - low[2]) : Infinity);
      pane.node.querySelector(".legend").replaceChildren(...legendOf(layer, () => this.repaint()));
    }
    this.draw(false);
  }

  draw(moving) {
    for (const { node, deck, colours, choice } of this.panes) {
      const report = (drawn) => Object.assign(node.dataset, { drawn, layer: choice.value });
      deck.setProps({ viewState: this.camera, layers: [new Points({ id: this.scene.name, scene: this.scene, colours, moving, report })] });
    }
  }
}

const scenes = JSON.parse(document.getElementById("scenes").text);
await new Viewer(document.querySelector(".viewer"), scenes).show(scenes[0]);
