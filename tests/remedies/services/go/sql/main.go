package main

import (
	"database/sql"
	"log"
	"net/http"
	"os"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
)

func main() {
	driver, address := "pgx", os.Getenv("DATABASE_URL")
	if os.Getenv("DB_KIND") == "mysql" {
		driver, address = "mysql", os.ExpandEnv("$DB_USER:$DB_PASSWORD@tcp(127.0.0.1:$DB_PORT)/$DB_NAME")
	}
	db, err := sql.Open(driver, address)
	if err != nil {
		log.Fatal(err)
	}
	// FIX
	page := func(response http.ResponseWriter, _ *http.Request) {
		var one int
		if err := db.QueryRow("SELECT 1").Scan(&one); err != nil {
			http.Error(response, err.Error(), 500)
		}
	}
	server := http.Server{Addr: "127.0.0.1:" + os.Getenv("PORT"), Handler: http.HandlerFunc(page), ReadTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
