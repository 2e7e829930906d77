//! The environment of a run's own process.

use indexmap::IndexMap;

/// Puts a run's variables in the environment, where commands, database drivers and other libraries look for them. With
/// them go its number, and the address of the conductor that knows it by that.
pub fn export(variables: &IndexMap<String, String>, run: Option<(u64, Option<&str>)>) {
    let (number, conductor) = run.map(|(number, conductor)| (number.to_string(), conductor)).unwrap_or_default();
    let own = [("TUTTI_RUN".into(), number), ("TUTTI_RUN_CONDUCTOR".into(), conductor.unwrap_or_default().into())];
    tutti_connectors::database::Setting::carry(tutti_score::for_environment(variables));
    for (name, value) in tutti_score::for_environment(variables).chain(own) {
        // SAFETY: the standard library locks its own uses of the environment, so the danger is C code on another thread.
        // This comes before a run's work begins. The only other thread then is that of a conductor's worker, which reads a
        // socket. Nothing safe would do instead, since ODBC drivers read the environment themselves.
        unsafe { std::env::set_var(name, value) };
    }
}
