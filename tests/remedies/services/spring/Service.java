import java.time.Duration;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.http.client.reactive.ReactorClientHttpConnector;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.reactive.function.client.WebClient;
import reactor.netty.http.client.HttpClient;
import reactor.netty.resources.ConnectionProvider;

@SpringBootConfiguration(proxyBeanMethods = false)
@EnableAutoConfiguration
@RestController
public class Service {
    private final JdbcTemplate database;
    private final WebClient partner;

    Service(JdbcTemplate database, WebClient.Builder builder) {
        // FIX
        this.partner = builder.baseUrl("http://127.0.0.1:" + System.getenv("DB_PORT")).build();
        this.database = database;
    }

    @GetMapping("/")
    String page() {
        if (System.getenv("DB_KIND").equals("http")) {
            return partner.get().retrieve().bodyToMono(String.class).block();
        }
        return database.queryForObject("SELECT 1", String.class);
    }

    public static void main(String[] arguments) {
        SpringApplication.run(Service.class, arguments);
    }
}
