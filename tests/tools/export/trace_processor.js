// Runs the worker of Perfetto's UI under Node: requests from stdin, replies to stdout.
// usage: node trace_processor.js FOLDER, which holds engine_bundle.js and its .wasm files
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], path.basename(name)));

class XMLHttpRequest {
  open(method, url) {
    this.url = url;
  }
  send() {
    this.response = read(this.url);
  }
}

const worker = vm.createContext({
  WorkerGlobalScope: class {},
  location: { href: "file:///engine_bundle.js" },
  console: new console.Console(process.stderr),
  XMLHttpRequest,
  TextDecoder,
  URL,
  crypto: require("crypto").webcrypto,
  performance,
  setTimeout,
});
vm.runInContext("self = globalThis", worker);
vm.runInContext(read("engine_bundle.js").toString(), worker);

setTimeout(() => {
  const port = { postMessage: (reply) => process.stdout.write(Buffer.from(reply)) };
  worker.onmessage({ data: port });
  port.onmessage({ data: vm.runInContext("Uint8Array", worker).from(fs.readFileSync(0)) });
});
