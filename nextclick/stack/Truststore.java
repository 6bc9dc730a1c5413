import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Collections;

/** `java Truststore.java CERTIFICATES STORE` writes a store of this JDK's authorities and the given ones. */
class Truststore {
    public static void main(String[] arguments) throws Exception {
        var password = "changeit".toCharArray();
        var own = KeyStore.getInstance(new File(System.getProperty("java.home"), "lib/security/cacerts"), password);
        // Unlike PKCS #12, this format can be read without its password.
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        for (var alias : Collections.list(own.aliases())) {
            store.setCertificateEntry(alias, own.getCertificate(alias));
        }
        try (var given = new FileInputStream(arguments[0]); var target = new FileOutputStream(arguments[1])) {
            for (var certificate : CertificateFactory.getInstance("X.509").generateCertificates(given)) {
                store.setCertificateEntry("system-" + store.size(), certificate);
            }
            store.store(target, password);
        }
    }
}
