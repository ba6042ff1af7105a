const app = require("fastify")({
  // FIX
});
app.get("/", async () => "ok");
app.listen({ host: "127.0.0.1", port: process.env.PORT });
