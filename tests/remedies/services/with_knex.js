const { DB_KIND, DB_PORT, DB_NAME, DB_USER, DB_PASSWORD } = process.env;
const knex = require("knex")({
  client: "pg",
  ...(DB_KIND === "mysql" && { client: `${DB_KIND}2` }),
  connection: { host: "127.0.0.1", port: DB_PORT, database: DB_NAME, user: DB_USER, password: DB_PASSWORD },
  pool: {
    // FIX
  },
});

require("./serve")((sql) => knex.raw(sql));
