//! The user's configuration, as every subcommand reads it.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::config::{Config, Folders};

#[derive(Args)]
pub struct ConfigOptions {
    /// Read this configuration file, not the one in the XDG folder
    #[arg(long, value_name = "FILE", help_heading = "Looks")]
    config: Option<PathBuf>,
    /// A built-in theme, one of yours, or a .toml or .tmTheme file
    #[arg(long, value_name = "NAME|FILE", help_heading = "Looks")]
    theme: Option<String>,
    /// Draw with ASCII characters only
    #[arg(long, help_heading = "Looks")]
    ascii: bool,
}

/// The configuration with the command line laid over it, and the folders that it came from.
pub struct LoadedConfig {
    pub config: Config,
    pub folders: Folders,
}

impl ConfigOptions {
    pub fn load(&self) -> Result<LoadedConfig> {
        let folders = Folders::find()?;
        let mut config = Config::load(self.config.as_deref(), &folders)?;
        config.theme = self.theme.clone().or(config.theme);
        config.ascii |= self.ascii;
        Ok(LoadedConfig { config, folders })
    }
}
