// node tfjs_worker.js [MODEL.json...]: for each model, prints null or why it fails to load or run.
// With no model, it prints the classes that tfjs-layers registers, and whether each is a layer.
const fs = require('fs');
const path = require('path');
const tf = require('@tensorflow/tfjs-core');
require('@tensorflow/tfjs-backend-cpu');
const converter = require('@tensorflow/tfjs-converter');
const layers = require('@tensorflow/tfjs-layers');

async function run(file) {
  const json = JSON.parse(fs.readFileSync(file));
  const artifacts = await tf.io.getModelArtifactsForJSON(json, async (groups) => {
    const shards = groups.flatMap((group) => group.paths);
    const data = Buffer.concat(shards.map((one) => fs.readFileSync(path.join(file, '..', one))));
    return [groups.flatMap((group) => group.weights), new Uint8Array(data).buffer];
  });
  const isGraph = 'node' in json.modelTopology;
  const load = isGraph ? converter.loadGraphModel : layers.loadLayersModel;
  const model = await load({load: async () => artifacts});
  const feeds = model.inputs.map(({shape, dtype}) =>
      tf.ones(shape.map((size) => size > 0 ? size : 1), dtype));
  await (isGraph ? model.executeAsync(feeds) : model.predict(feeds));
}

async function main(files) {
  const classes = Object.entries(tf.serialization.SerializationMap.getMap().classNameMap);
  const answers = files.length ? [] :
      classes.map(([name, [one]]) => [name, one.prototype instanceof layers.layers.Layer]);
  for (const file of files) {
    answers.push(await run(file).then(() => null, (error) => error.message));
  }
  console.log(JSON.stringify(answers));
}

main(process.argv.slice(2));
