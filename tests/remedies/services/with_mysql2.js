const { DB_PORT, DB_NAME, DB_USER, DB_PASSWORD } = process.env;
const pool = require("mysql2/promise").createPool({
  ...{ host: "127.0.0.1", port: DB_PORT, database: DB_NAME, user: DB_USER, password: DB_PASSWORD },
  // FIX
});

require("./serve")((sql) => pool.query(sql));
