// Answers each request with the outcome of one query.
module.exports = (query) =>
  require("http")
    .createServer((request, response) =>
      query("SELECT 1").then(
        () => response.end("ok"),
        (error) => response.writeHead(500).end(error.stack),
      ),
    )
    .listen(process.env.PORT, "127.0.0.1");
